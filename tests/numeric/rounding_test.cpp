#include "numeric/rounding.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

namespace ulpscope {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Rounding kAway{.mode = RoundingMode::nearest_away};
constexpr Rounding kTruncate{.mode = RoundingMode::toward_zero};
constexpr Rounding kSaturate{.saturate = true};

// The expected values follow from the definition of each mode, on the grid that the decoder gives.
TEST(Rounding, EveryGapOfEveryNarrowFormatRoundsAsItsModeSays) {
  for (const FormatInfo& row : kFormats) {
    if (!is_float(row.format) || row.bits > 19 || row.is_bare_exponent()) continue;
    SCOPED_TRACE(row.name);
    for (uint64_t code = 0; code < row.max_code(); ++code) {
      const double low = decode(code << row.padding_bits(), row.format);
      const double high = decode((code + 1) << row.padding_bits(), row.format);
      const double tie = (low + high) / 2;
      const bool as_defined =
          round_to(low, row.format) == low && round_to(tie, row.format) == (code % 2 == 0 ? low : high) &&
          round_to(std::nextafter(tie, low), row.format) == low &&
          round_to(std::nextafter(tie, high), row.format) == high && round_to(-tie, row.format, kAway) == -high &&
          round_to(-std::nextafter(high, low), row.format, kTruncate) == -low && ulp(low, row.format) == high - low;
      ASSERT_TRUE(as_defined) << "between " << low << " and " << high;
    }
  }
}

TEST(Rounding, F32AgreesWithTheProcessor) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 200'000; ++i) {
    const double value = std::ldexp(std::uniform_real_distribution(-2.0, 2.0)(random), i % 290 - 155);
    ASSERT_EQ(encode(value, Format::f32), std::bit_cast<uint32_t>(static_cast<float>(value))) << value;
  }
}

TEST(Rounding, RoundsOnceFromF64) {
  // Through f32 this would become a tie, and go down to even.
  EXPECT_EQ(round_to(1 + 0x1p-11 + 0x1p-40, Format::f16), 1 + 0x1p-10);
  EXPECT_EQ(round_to(1 + 0x1p-8 + 0x1p-40, Format::bf16), 1 + 0x1p-7);
}

TEST(Rounding, OverflowDependsOnTheFormatAndTheMode) {
  EXPECT_EQ(round_to(65519.99, Format::f16), 65504);
  EXPECT_EQ(round_to(65520, Format::f16), kInfinity);
  EXPECT_EQ(round_to(1e9, Format::f16, kTruncate), 65504);
  EXPECT_EQ(round_to(kInfinity, Format::f16, kTruncate), kInfinity);
  EXPECT_EQ(round_to(-kInfinity, Format::f16, kSaturate), -65504);
  EXPECT_EQ(round_to(464, Format::e4m3), 448);
  EXPECT_TRUE(std::isnan(round_to(465, Format::e4m3)));
  EXPECT_EQ(round_to(465, Format::e4m3, kSaturate), 448);
  EXPECT_EQ(round_to(-100, Format::e2m1), -6);
  EXPECT_EQ(round_to(300, Format::i8), 127);
  EXPECT_EQ(round_to(-3, Format::u4), 0);
}

TEST(Rounding, NegativeZeroSurvivesOnlyWhereTheFormatHasOne) {
  EXPECT_EQ(encode(-1e-30, Format::e4m3), 0x80U);
  EXPECT_EQ(encode(-1e-30, Format::e4m3fnuz), 0U);
  EXPECT_EQ(encode(std::nan(""), Format::e5m2fnuz), 0x80U);
}

TEST(Format, AliasesOfOtherLibrariesAreKnown) {
  EXPECT_EQ(find_format("torch.bfloat16"), Format::bf16);
  EXPECT_EQ(find_format("float8_e4m3fn"), Format::e4m3);
  EXPECT_EQ(find_format("FP16"), Format::f16);
  EXPECT_EQ(find_format("f17"), std::nullopt);
}

}  // namespace
}  // namespace ulpscope
