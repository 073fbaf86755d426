#include <algorithm>
#include <array>

#include "base/error.h"
#include "explain/patterns/contest.h"
#include "explain/patterns/finders.h"

namespace ulpscope::patterns {
namespace {

using enum Format;
constexpr std::array kCommonFormats = {f32, f16, bf16, f64, e4m3, e5m2, e4m3fnuz, e5m2fnuz, i8, u8, i16, u16, i32, i64};

// Returns element `index` of the tensor's bytes, if they are read as `format`.
std::optional<double> reread(const Tensor& tensor, int64_t index, Format format, bool swapped) {
  const int64_t own = bytes_of(tensor.format());
  const int64_t size = bytes_of(format);
  const int64_t start = index * size;
  if (start + size > tensor.size() * own) return std::nullopt;
  const Bytes codes = tensor.codes(start / own, (size + own - 1) / own);
  std::array<std::byte, 8> code{};
  std::copy_n(codes.data() + start % own, size, code.begin());
  if (swapped) std::reverse(code.begin(), code.begin() + size);
  return decode(load_unaligned<uint64_t>(code.data()), format);
}

}  // namespace

std::optional<Finding> find_misreading(const ErrorSample& sample) {
  Contest contest(sample);
  if (!contest.is_worthwhile()) return std::nullopt;
  const Format stored = sample.port.format();
  const auto try_rereading = [&](Format format, bool swapped, std::string_view kind,
                                 FunctionRef<std::string()> describe) {
    const auto hypothesis = [&](const ErrorProbe& probe) -> std::optional<Prediction> {
      const std::optional<double> value = reread(sample.port, probe.index, format, swapped);
      return value ? std::optional(Prediction{probe.reference, *value}) : std::nullopt;
    };
    contest.consider(hypothesis, kind, describe);
  };
  try_rereading(stored, true, "byte_order", [] { return "The port's values have the opposite byte order."; });
  for (const Format format : kCommonFormats) {
    if (format == stored) continue;
    try_rereading(format, false, "element_type", [&] {
      return fmt::format("The port's bytes hold {}, but are labelled {}.", name_of(format), name_of(stored));
    });
  }

  // The codes may also have been misread before the values were widened.
  for (const Format assumed : kCommonFormats) {
    for (const Format actual : kCommonFormats) {
      if (bytes_of(assumed) >= bytes_of(stored) || bytes_of(actual) != bytes_of(assumed) || actual == assumed) continue;
      const auto hypothesis = [&](const ErrorProbe& probe) {
        const uint64_t code = encode(probe.port, assumed);
        const bool is_held = decode(code, assumed) == probe.port;
        return std::optional(Prediction{probe.reference, is_held ? decode(code, actual) : std::nan("")});
      };
      contest.consider(hypothesis, "element_type", [&] {
        return fmt::format("The port has read {} values as {}.", name_of(actual), name_of(assumed));
      });
    }
  }
  return contest.best();
}

}  // namespace ulpscope::patterns
