#include "measure/close/close.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "measure/close/screen.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

constexpr int64_t kTaskLength = 1 << 18;
// A block's buffers stay in the L1 cache.
constexpr int64_t kBlockLength = 1024;

template <typename T>
using Buffer = std::array<T, kBlockLength>;

// The codes of both sides, for the `length` elements from index `first`.
struct CodeBlock {
  int64_t first;
  size_t length;
  const std::byte* actual;
  const std::byte* expected;
};

// The format that the test computes in. Integers are tested in f32, unless they are equal.
Format working_format(Format a, Format b) {
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (a == b && is_float(a)) return a;
  return a == Format::f64 || b == Format::f64 ? Format::f64 : Format::f32;
}

class CloseTest {
 public:
  CloseTest(Format actual, Format expected, const Closeness& closeness)
      : actual_(actual),
        expected_(expected),
        format_(working_format(actual, expected)),
        closeness_(closeness),
        rtol_(round_to(closeness.rtol, scalar_format())),
        atol_(round_to(round_to(closeness.atol, scalar_format()), format_)),
        floats_(screen_for<float>()),
        doubles_(screen_for<double>()) {}

  // A quick test that most close blocks pass. A block that fails it may still be close.
  bool is_plainly_close(const CodeBlock& block) const {
    if (is_float(actual_) && is_float(expected_)) {
      return format_ == Format::f64 ? passes(block, doubles_) : passes(block, floats_);
    }
    return actual_ == expected_ && std::memcmp(block.actual, block.expected, block.length * bytes_of(actual_)) == 0;
  }

  // The fast twin of add_mismatches(). It returns false, and adds nothing, for a block that it cannot decide. Unequal
  // values of the working format are at least one of its steps apart, so a tolerance of 0 needs no rule of its own.
  bool try_to_add_mismatches(const CodeBlock& block, Mismatches& found) const {
    if (!is_float(actual_) || !is_float(expected_) || info(format_).non_finite != NonFinite::ieee || !(atol_ >= 0))
      return false;
    alignas(64) Buffer<double> absolute;
    alignas(64) Buffer<double> relative;
    decode_array(block.actual, actual_, std::span(absolute.data(), block.length));
    decode_array(block.expected, expected_, std::span(relative.data(), block.length));
    const auto tally =
        tally_mismatches({rtol_, atol_, scalar_format(), format_}, absolute.data(), relative.data(), block.length);
    if (!tally) return false;
    found.count += tally->count;
    const auto offer = [&](Mismatches::Largest& largest, double value, const Buffer<double>& errors) {
      if (tally->count == 0 || !(value > largest.value)) return;
      largest = {value, block.first + (std::ranges::find(errors, value) - errors.begin())};
    };
    offer(found.absolute, tally->absolute, absolute);
    offer(found.relative, tally->relative, relative);
    return true;
  }

  void add_mismatches(const CodeBlock& block, Mismatches& found) const {
    Buffer<double> actual;
    Buffer<double> expected;
    Buffer<double> exact_error;
    read(block, actual, expected, exact_error);

    Buffer<double> error;
    Buffer<double> allowed;
    for (size_t i = 0; i < block.length; ++i) {
      error[i] = std::abs(actual[i] - expected[i]);
      allowed[i] = std::abs(rtol_ * expected[i]);
    }
    round(error, block.length, format_);
    round(allowed, block.length, scalar_format());
    round(allowed, block.length, format_);
    for (size_t i = 0; i < block.length; ++i) allowed[i] += atol_;
    round(allowed, block.length, format_);

    const bool has_tolerance = closeness_.rtol != 0 || closeness_.atol != 0;
    for (size_t i = 0; i < block.length; ++i) {
      if (exact_error[i] == 0 || (has_tolerance && std::isfinite(error[i]) && error[i] <= allowed[i])) continue;
      if (closeness_.equal_nan && std::isnan(actual[i]) && std::isnan(expected[i])) continue;
      ++found.count;
      found.absolute.offer({exact_error[i], block.first + static_cast<int64_t>(i)});
      found.relative.offer({exact_error[i] / std::abs(expected[i]), block.first + static_cast<int64_t>(i)});
    }
  }

 private:
  // The format in which PyTorch holds a Python scalar when it is combined with a tensor of the working format.
  Format scalar_format() const { return format_ == Format::f64 ? Format::f64 : Format::f32; }

  static void round(Buffer<double>& values, size_t length, Format format) {
    const std::span<double> used(values.data(), length);
    if (format != Format::f64) round_array(used, format, used);
  }

  // Decodes both sides into the working format, and computes their distance. The distance is 0 exactly where they count
  // as equal.
  void read(const CodeBlock& block, Buffer<double>& actual, Buffer<double>& expected, Buffer<double>& distance) const {
    decode_array(block.actual, actual_, std::span(actual.data(), block.length));
    decode_array(block.expected, expected_, std::span(expected.data(), block.length));
    if (!is_float(actual_)) round(actual, block.length, format_);
    if (!is_float(expected_)) round(expected, block.length, format_);
    if (is_float(actual_) || is_float(expected_)) {
      for (size_t i = 0; i < block.length; ++i) {
        distance[i] = actual[i] == expected[i] ? 0 : std::abs(actual[i] - expected[i]);
      }
      return;
    }
    const auto widened = [](int64_t value, Format format) {
      return format == Format::u64 ? __int128{static_cast<uint64_t>(value)} : __int128{value};
    };
    Buffer<int64_t> a;
    Buffer<int64_t> b;
    decode_array(block.actual, actual_, std::span(a.data(), block.length));
    decode_array(block.expected, expected_, std::span(b.data(), block.length));
    for (size_t i = 0; i < block.length; ++i) {
      distance[i] = std::abs(static_cast<double>(widened(a[i], actual_) - widened(b[i], expected_)));
    }
  }

  // The full test rounds each term of its limit and then their sum, which loses at most one step of the working format
  // in relative terms, or two subnormal steps. It rounds the error too, but never past a limit that is on the grid. The
  // screen's own arithmetic in T adds less than four steps of T.
  template <typename T>
  CloseScreen<T> screen_for() const {
    using Limits = std::numeric_limits<T>;
    const double shrink = 1 - ulp(1, format_) - 4 * Limits::epsilon();
    // A subnormal T would slow the screen down.
    const double slack = std::max<double>(2 * ulp(0, format_), Limits::min());
    const auto narrowed = [](double value) { return static_cast<T>(std::min<double>(value, Limits::max())); };
    return {narrowed(closeness_.rtol * shrink), narrowed(closeness_.atol * shrink - slack),
            narrowed(max_finite(format_))};
  }

  template <typename T>
  bool passes(const CodeBlock& block, const CloseScreen<T>& screen) const {
    const auto values = [&](const std::byte* codes, Format format, Buffer<T>& buffer) {
      const bool is_native = format == scalar_format() && reinterpret_cast<uintptr_t>(codes) % alignof(T) == 0;
      if (is_native) return reinterpret_cast<const T*>(codes);
      decode_array(codes, format, std::span(buffer.data(), block.length));
      return static_cast<const T*>(buffer.data());
    };
    alignas(64) Buffer<T> actual;
    alignas(64) Buffer<T> expected;
    return all_pass(screen, values(block.actual, actual_, actual), values(block.expected, expected_, expected),
                    block.length);
  }

  Format actual_;
  Format expected_;
  Format format_;
  Closeness closeness_;
  // The tolerances, rounded as the full test rounds them.
  double rtol_;
  double atol_;
  CloseScreen<float> floats_;
  CloseScreen<double> doubles_;
};

Mismatches search_blocks(const Tensor& actual, const Tensor& expected, const Closeness& closeness, bool screens) {
  require(actual.size() == expected.size(), "cannot compare {} with {} element by element", shape_text(actual.shape()),
          shape_text(expected.shape()));
  const CloseTest test(actual.format(), expected.format(), closeness);
  std::vector<Mismatches> tasks((actual.size() + kTaskLength - 1) / kTaskLength);
  parallel_for(actual.size(), kTaskLength, [&](int64_t begin, int64_t end) {
    const Bytes actual_codes = actual.codes(begin, end - begin);
    const Bytes expected_codes = expected.codes(begin, end - begin);
    Mismatches found;
    for (int64_t first = begin; first < end; first += kBlockLength) {
      const CodeBlock block{first, static_cast<size_t>(std::min(kBlockLength, end - first)),
                            actual_codes.data() + (first - begin) * bytes_of(actual.format()),
                            expected_codes.data() + (first - begin) * bytes_of(expected.format())};
      if (screens && (test.is_plainly_close(block) || test.try_to_add_mismatches(block, found))) continue;
      test.add_mismatches(block, found);
    }
    tasks[begin / kTaskLength] = found;
  });
  Mismatches all;
  for (const Mismatches& task : tasks) {
    all.count += task.count;
    all.absolute.offer(task.absolute);
    all.relative.offer(task.relative);
  }
  return all;
}

}  // namespace

void Mismatches::Largest::offer(const Largest& later) {
  if (!std::isnan(value) && (std::isnan(later.value) || later.value > value)) *this = later;
}

Mismatches find_mismatches(const Tensor& actual, const Tensor& expected, const Closeness& closeness) {
  return search_blocks(actual, expected, closeness, /*screens=*/true);
}

Mismatches find_mismatches_plain(const Tensor& actual, const Tensor& expected, const Closeness& closeness) {
  return search_blocks(actual, expected, closeness, /*screens=*/false);
}

}  // namespace ulpscope
