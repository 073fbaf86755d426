#include "numeric/convert.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "support/testing.h"

namespace ulpscope {
namespace {

// Grid points of every width with their neighbours and ties, over more than every narrow format's range. The NaNs come
// late, since the fastest loops stop at the first.
template <typename T>
std::vector<T> awkward_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, -T{0}, Limits::infinity(), -Limits::infinity(), Limits::max(), Limits::denorm_min()};
  std::mt19937_64 random(2);
  for (int i = 0; i < 3001; ++i) {
    const int digits = 1 + static_cast<int>(random() % 25);
    const int exponent = i % 3 == 0 ? static_cast<int>(random() % 290) - 155 : static_cast<int>(random() % 46) - 27;
    const auto point = static_cast<T>(std::ldexp(static_cast<double>(random() >> (64 - digits)), exponent - digits));
    values.insert(values.end(), {point, -point, std::nextafter(point, T{0}), -std::nextafter(point, Limits::max())});
  }
  values.insert(values.end() - 200, {Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::signaling_NaN()});
  return values;
}

template <typename T>
void expect_scalar_codes(const std::vector<T>& values, const FormatInfo& row, Rounding rounding) {
  std::vector<std::byte> unaligned(values.size() * row.bytes + 1);
  encode_array(values, row.format, unaligned.data() + 1, rounding);
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t code = 0;
    std::memcpy(&code, unaligned.data() + 1 + i * row.bytes, row.bytes);
    uint64_t expected = encode(values[i], row.format, rounding);
    // Where the format does not change, a NaN keeps its payload.
    if (row.bits == 8 * sizeof(T) && !rounding.saturate) std::memcpy(&expected, &values[i], sizeof(T));
    if (code != expected) FAIL() << row.name << " of " << std::hexfloat << values[i];
  }
}

TEST(Convert, EncodingMatchesTheScalarEncoderOnEveryTarget) {
  const auto doubles = awkward_values<double>();
  const auto floats = awkward_values<float>();
  testing::for_each_simd_target([&] {
    for (const FormatInfo& row : kFormats) {
      if (!is_float(row.format)) continue;
      for (const auto mode : {RoundingMode::nearest_even, RoundingMode::nearest_away, RoundingMode::toward_zero}) {
        for (const bool saturate : {false, true}) {
          expect_scalar_codes(doubles, row, {mode, saturate});
          expect_scalar_codes(floats, row, {mode, saturate});
        }
      }
    }
  });
}

template <typename T>
void expect_scalar_values(const FormatInfo& row) {
  const size_t count = size_t{1} << std::min(row.bits, 19);
  std::vector<std::byte> codes(count * row.bytes);
  const auto code_at = [&](size_t i) { return uint64_t{i} << (row.bytes == 4 ? 13 : 0); };
  for (size_t i = 0; i < count; ++i) {
    const uint64_t code = code_at(i);
    std::memcpy(codes.data() + i * row.bytes, &code, row.bytes);
  }
  std::vector<T> values(count);
  decode_array(codes.data(), row.format, values);
  for (size_t i = 0; i < count; ++i) {
    const double expected = decode(code_at(i), row.format);
    const bool same = std::isnan(expected)
                          ? std::isnan(values[i])
                          : std::bit_cast<uint64_t>(double{values[i]}) == std::bit_cast<uint64_t>(expected);
    if (!same) FAIL() << row.name << " code " << i;
  }
}

TEST(Convert, DecodingMatchesTheScalarDecoderOnEveryTarget) {
  testing::for_each_simd_target([] {
    for (const FormatInfo& row : kFormats) {
      if (!is_float(row.format) || row.format == Format::f64) continue;
      expect_scalar_values<double>(row);
      expect_scalar_values<float>(row);
    }
  });
}

TEST(Convert, OneValueOffTheGridIsNoticed) {
  std::vector<double> values(5000, 0.375);
  values[17] = std::nan("");
  EXPECT_TRUE(holds_all(Format::e4m3, values));
  values.back() = 1 + 0x1p-10;
  EXPECT_FALSE(holds_all(Format::bf16, values));
  EXPECT_TRUE(holds_all(Format::f16, values));
}

}  // namespace
}  // namespace ulpscope
