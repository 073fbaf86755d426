#include "layout/codes.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "layout/digits.h"
#include "layout/scales.h"

namespace ulpscope {
namespace {

// A multiple of 8, so that no two tasks share a byte.
constexpr int64_t kCodesPerTask = 1 << 15;

struct Misfits {
  int64_t count = 0;
  int64_t first = 0;
  double first_value = 0;
};

[[noreturn]] void refuse_misfits(const Layout& layout, const Tensor& values, std::span<const Misfits> parts) {
  const Misfits& first = *std::ranges::find_if(parts, [](const Misfits& part) { return part.count > 0; });
  int64_t count = 0;
  for (const Misfits& part : parts) count += part.count;
  const auto [low, high] = value_range(layout);
  fail("{} value{} would be lost: {} holds whole numbers from {} to {}, and the value at {} is {}. {}", count,
       count == 1 ? "" : "s", layout.name, low, high, shape_text(unravel(first.first, values.shape())),
       first.first_value, is_float(values.format()) ? "Quantise the tensor first." : "Is an offset added twice?");
}

}  // namespace

void check_codes(const Layout& layout) {
  const FormatInfo& word = info(layout.word);
  require(!is_float(layout.word) && word.bits == 8 * word.bytes,
          "the packed words must be integers of 8 to 64 bits, not {}.", word.name);
  require(!layout.is_signed || layout.levels == 0, "levels cannot be used with signed codes.");
  if (layout.scale == LayoutScale::none) return;
  require(layout.bits == 2 && layout.offset == 1 && layout.levels == 3 && word.bytes == 1 && !layout.order.empty(),
          "a layout with a scale is ternary: it needs an order, bits = 2, offset = 1, levels = 3 and words of a byte.");
  require(
      layout.scale == LayoutScale::tail || (layout.order.size() == 1 && tile_shape(layout).back() % kScaleBlock == 0),
      "block scales need a single order, and tiles whose last axis is a multiple of {}.", kScaleBlock);
}

ValueRange value_range(const Layout& layout) {
  const int count = layout.levels > 0 ? layout.levels : 1 << layout.bits;
  const int low = (layout.is_signed ? -count / 2 : 0) - layout.offset;
  return {low, low + count - 1};
}

Format value_format(const Layout& layout) {
  const int low = value_range(layout).low;
  const int high = low + (1 << layout.bits) - 1;
  if (low >= 0 && high <= UINT8_MAX) return Format::u8;
  return low >= INT8_MIN && high <= INT8_MAX ? Format::i8 : Format::i16;
}

int value_of(const Layout& layout, uint8_t code) {
  const bool is_negative = layout.is_signed && code >> (layout.bits - 1) != 0;
  return code - (is_negative ? 1 << layout.bits : 0) - layout.offset;
}

uint8_t filler_code(const Layout& layout) {
  return layout.padding.value_or(value_range(layout).holds(0) ? code_of(layout, 0) : 0);
}

Tensor values_to_codes(const Layout& layout, const Tensor& values) {
  const ValueRange range = value_range(layout);
  std::vector<uint8_t> codes(values.size());
  std::vector<Misfits> misfits((values.size() + kCodesPerTask - 1) / kCodesPerTask);
  parallel_for(values.size(), kCodesPerTask, [&](int64_t begin, int64_t end) {
    std::vector<double> part(end - begin);
    values.read(begin, part);
    Misfits& found = misfits[begin / kCodesPerTask];
    for (int64_t i = begin; i < end; ++i) {
      const double value = part[i - begin];
      if (range.holds(value)) {
        codes[i] = code_of(layout, static_cast<int>(value));
      } else if (found.count++ == 0) {
        found = {1, i, value};
      }
    }
  });
  if (std::ranges::any_of(misfits, &Misfits::count)) refuse_misfits(layout, values, misfits);
  return {Format::u8, values.shape(), Bytes::adopt(std::move(codes))};
}

Tensor codes_to_values(const Layout& layout, const Tensor& codes) {
  const Format format = value_format(layout);
  const Bytes bytes = codes.codes();
  const auto convert = [&]<typename T>(std::vector<T> values) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = value_of(layout, static_cast<uint8_t>(bytes.data()[i]));
    return Tensor(format, codes.shape(), Bytes::adopt(std::move(values)));
  };
  return format == Format::i16 ? convert(std::vector<int16_t>(bytes.size()))
                               : convert(std::vector<uint8_t>(bytes.size()));
}

// Eight codes fill `bits` bytes exactly.
Bytes join_codes(const Bytes& codes, int bits, int64_t byte_count) {
  std::vector<uint8_t> bytes(byte_count);
  parallel_for(std::ssize(codes), kCodesPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += 8) {
      const int64_t count = std::min<int64_t>(8, end - first);
      uint64_t group = 0;
      for (int64_t i = 0; i < count; ++i) group |= static_cast<uint64_t>(codes.data()[first + i]) << (i * bits);
      for (int64_t i = 0; 8 * i < count * bits; ++i) bytes[first / 8 * bits + i] = group >> (8 * i);
    }
  });
  return Bytes::adopt(std::move(bytes));
}

Bytes split_codes(const Bytes& bytes, int bits) {
  std::vector<uint8_t> codes(bytes.size() * 8 / bits);
  parallel_for(std::ssize(codes), kCodesPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += 8) {
      const int64_t count = std::min<int64_t>(8, end - first);
      const std::byte* source = bytes.data() + first / 8 * bits;
      uint64_t group = 0;
      for (int64_t i = 0; 8 * i < count * bits; ++i) group |= static_cast<uint64_t>(source[i]) << (8 * i);
      for (int64_t i = 0; i < count; ++i) codes[first + i] = group >> (i * bits) & ((1U << bits) - 1);
    }
  });
  return Bytes::adopt(std::move(codes));
}

}  // namespace ulpscope
