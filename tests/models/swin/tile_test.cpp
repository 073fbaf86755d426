// The SIMD loops against their plain twins in numeric/, on every target.

#include "models/swin/tile.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "models/swin/reductions.h"
#include "numeric/mma/gemm.h"
#include "numeric/reduction.h"
#include "numeric/rounding.h"
#include "support/samples.h"
#include "support/testing.h"

namespace ulpscope::swin {
namespace {

using testing::Mix;

Tile sample(testing::Samples& samples, Format format, Mix mix, int64_t rows, int64_t columns) {
  const Tile tile(rows, columns);
  std::ranges::copy(samples.values(format, mix, rows * columns), tile.values().begin());
  return tile;
}

::testing::AssertionResult same_tiles(const Tile& actual, const Tile& expected) {
  return testing::same_bits({actual.values().begin(), actual.values().end()},
                            {expected.values().begin(), expected.values().end()}, true);
}

TEST(SwinTile, OperatorsRoundOnceAndRepeatSingleRowsAndColumns) {
  testing::Samples samples(1);
  for (const Mix mix : testing::kMixes) {
    const Tile a = sample(samples, Format::f16, mix, 9, 37);
    const Tile column = sample(samples, Format::f16, mix, 9, 1);
    const Tile row = sample(samples, Format::f16, mix, 1, 37);
    const auto plain = [&](const auto& formula, Format format = Format::f16) {
      Tile result(9, 37);
      for (int i = 0; i < 9 * 37; ++i) {
        const double exact = formula(a.values()[i], column.values()[i / 37], row.values()[i % 37]);
        result.values()[i] = round_to(exact, format, {.saturate = format == Format::e4m3});
      }
      return result;
    };
    testing::for_each_simd_target([&] {
      EXPECT_TRUE(same_tiles(a + row, plain([](double x, double, double z) { return x + z; })));
      EXPECT_TRUE(same_tiles(column - a, plain([](double x, double y, double) { return y - x; })));
      EXPECT_TRUE(same_tiles(column * row, plain([](double, double y, double z) { return y * z; })));
      EXPECT_TRUE(same_tiles(fma(a, column, row), plain([](double x, double y, double z) { return x * y + z; })));
      EXPECT_TRUE(same_tiles(-abs(a), plain([](double x, double, double) { return -std::abs(x); })));
      EXPECT_TRUE(same_tiles(clamp(a, 1), plain([](double x, double, double) { return std::clamp(x, -1.0, 1.0); })));
      EXPECT_TRUE(same_tiles(q(a), plain([](double x, double, double) { return x; }, Format::e4m3)));
    });
  }
}

TEST(SwinTile, ATableFindsTheEntryOfEveryHalf) {
  const Tile every_half(256, 256);
  for (int code = 0; code < 65536; ++code) every_half.values()[code] = decode(code, Format::f16);
  const Tabulated negated([](const Tile& x) { return -x; });
  testing::for_each_simd_target([&] { EXPECT_TRUE(same_tiles(negated(every_half), -every_half)); });
}

TEST(SwinTile, RowSumsFollowTheirTrees) {
  testing::Samples samples(2);
  for (const Mix mix : {Mix::ordinary, Mix::spread, Mix::tiny, Mix::special}) {
    for (const auto& [order, width] : {std::pair{sum1_order(96), 96}, {sum2_order(128), 128}, {softmax_order(), 16}}) {
      const Tile x = sample(samples, Format::f16, mix, 80, width);
      const Tile expected(80, 1);
      for (int i = 0; i < 80; ++i) expected.values()[i] = ordered_sum({Format::f16, order}, x.row(i));
      testing::for_each_simd_target([&, &order = order] { EXPECT_TRUE(same_tiles(row_sums(x, order), expected)); });
    }
  }
}

TEST(SwinTile, BothNormsHaveOneTreeInNaturalOrder) {
  for (const int channels : {64, 96, 128})
    EXPECT_EQ(order_text(sum1_order(channels)), order_text(sum2_order(channels)));
}

TEST(SwinTile, TheIdealisedFp8ProductIsThatOfTheExactUnit) {
  const Mma mma = select_mma(parse_unit("exact"), {.a = Format::e4m3, .b = Format::e4m3, .result = Format::f16});
  testing::Samples samples(3);
  for (const Mix mix : testing::kMixes) {
    const Tile a = sample(samples, Format::e4m3, mix, 16, 96);
    const bool transposed = samples.below(2) == 0;
    const Tile stored = sample(samples, Format::e4m3, mix, transposed ? 48 : 96, transposed ? 96 : 48);
    const Matrix b = transposed ? stored.matrix().transposed() : stored.matrix();
    const Tile start = sample(samples, Format::f16, mix, 16, 48);
    const Tile expected = start.expanded(16, 48);
    mma_gemm_plain(mma, a.matrix(), b, expected.sums_at(0, 0));
    testing::for_each_simd_target([&] {
      const Tile actual = start.expanded(16, 48);
      multiply_add(mma, a.matrix(), b, actual.sums_at(0, 0));
      EXPECT_TRUE(same_tiles(actual, expected)) << static_cast<int>(mix);
    });
  }
}

TEST(SwinTile, TheIdealisedF16ProductSumsInF64) {
  const Mma mma = select_mma(parse_unit("exact"), {.result = Format::f16});
  testing::Samples samples(4);
  for (const Mix mix : testing::kMixes) {
    const Tile a = sample(samples, Format::f16, mix, 16, 16);
    const Tile b = sample(samples, Format::f16, mix, 16, 32);
    const Tile expected(16, 32);
    ordered_gemm_plain({Format::f16, {ReductionOrder::Kind::wide}}, a.matrix(), b.matrix(),
                       {expected.values().data(), 32});
    testing::for_each_simd_target([&] {
      const Tile actual = Tile(0).expanded(16, 32);
      multiply_add(mma, a.matrix(), b.matrix(), actual.sums_at(0, 0));
      EXPECT_TRUE(same_tiles(actual, expected)) << static_cast<int>(mix);
    });
  }
}

TEST(SwinTile, ASumOfNegativeZerosStartsAtPositiveZero) {
  const Mma mma = select_mma(parse_unit("exact"), {.a = Format::e4m3, .b = Format::e4m3, .result = Format::f16});
  testing::for_each_simd_target([&] {
    const Tile sums = Tile(-0.0).expanded(16, 16);
    multiply_add(mma, Tile(-0.0).expanded(16, 32).matrix(), Tile(1).expanded(32, 16).matrix(), sums.sums_at(0, 0));
    EXPECT_TRUE(same_tiles(sums, Tile(0).expanded(16, 16)));
  });
}

}  // namespace
}  // namespace ulpscope::swin
