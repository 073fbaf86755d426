#include "numeric/reduction.h"

#include <vector>

#include "numeric/exact_sum.h"
#include "support/samples.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

using testing::Mix;

double sum_in(std::string_view order, const std::vector<double>& terms, bool fused = true) {
  return ordered_sum({Format::f16, parse_reduction_order(order), fused}, terms);
}

TEST(Reduction, EachOrderKeepsOtherSmallTerms) {
  // f16 steps by 2 from 2048 on, so a lone 1 is lost there and a pair of them is not.
  const std::vector<double> terms = {2048, 1, 0, 1, 1, 1};
  EXPECT_EQ(sum_in("sequential", terms), 2048);
  EXPECT_EQ(sum_in("pairwise", terms), 2050);
  EXPECT_EQ(sum_in("lanes:2", terms), 2052);  // 2048 + 3, a tie.
  EXPECT_EQ(sum_in("lanes:4", terms), 2052);
  EXPECT_EQ(sum_in("(0+2)+(1+3)", terms), 2052);
  EXPECT_EQ(sum_in("0+1+2", terms), 2052);
  EXPECT_EQ(sum_in("wide", terms), 2052);
  EXPECT_EQ(sum_in("pairwise", {}), 0);
}

TEST(Reduction, NamedOrdersAreTheirTrees) {
  testing::Samples samples(0);
  for (int trial = 0; trial < 200; ++trial) {
    const std::vector<double> terms = samples.values(Format::f16, Mix::ordinary, 1 + samples.below(8));
    EXPECT_EQ(sum_in("sequential", terms), sum_in("0+1+2+3+4+5+6+7", terms));
    EXPECT_EQ(sum_in("pairwise", terms), sum_in("((0+1)+(2+3))+((4+5)+(6+7))", terms));
    EXPECT_EQ(sum_in("lanes:2", terms), sum_in("(0+2+4+6)+(1+3+5+7)", terms));
    EXPECT_EQ(sum_in("lanes:32", terms), sum_in("((0+4)+(2+6))+((1+5)+(3+7))", terms));
  }
}

TEST(Reduction, FusedProductsAreThoseOfTheProcessor) {
  testing::Samples samples(0);
  for (const Mix mix : testing::kMixes) {
    const std::vector<double> a = samples.values(Format::f32, mix, 9);
    const std::vector<double> b = samples.values(Format::f32, mix, 9);
    float fused = 0;
    float separate = 0;
    for (size_t k = 0; k < a.size(); ++k) {
      fused = std::fma(static_cast<float>(a[k]), static_cast<float>(b[k]), fused);
      separate += static_cast<float>(a[k]) * static_cast<float>(b[k]);
    }
    EXPECT_TRUE(
        testing::same_bits({ordered_dot({}, a, b), ordered_dot({.fused = false}, a, b)}, {fused, separate}, true));
  }
}

TEST(Reduction, AFusedStepRoundsOnce) {
  // The product is a tie in bf16, and the start, too small to show in f64 beside it, breaks it.
  const std::vector<double> a = {1 + 0x1p-8};
  const std::vector<double> one = {1};
  EXPECT_EQ(ordered_dot({Format::bf16}, a, one, 0x1p-100), 1 + 0x1p-7);
  EXPECT_EQ(ordered_dot({.format = Format::bf16, .fused = false}, a, one, 0x1p-100), 1);
}

TEST(Reduction, FlushingDropsSubnormalRunningSums) {
  const std::vector<double> terms = {0x1p-15, 0x1p-15, 0x1p-14};
  EXPECT_EQ(ordered_sum({Format::f16}, terms), 0x1p-13);
  EXPECT_EQ(ordered_sum({.format = Format::f16, .flush_to_zero = true}, terms), 0x1p-14);
}

TEST(ExactSum, KeepsWhatCancellationUncoversAndMarksWhatIsLost) {
  const auto sum = [](std::vector<double> terms) { return sum_to_odd(terms); };
  EXPECT_EQ(sum({0x1p200, 0x1p-200, 3, -0x1p200, -3}), 0x1p-200);
  EXPECT_EQ(sum({1, 0x1p-200}), 1 + 0x1p-52);
  EXPECT_EQ(sum({0x1p-300, 1, -0x1p-200}), 1 - 0x1p-53);
  EXPECT_FALSE(std::signbit(sum({-0.0, -0.0})));
}

TEST(Reduction, TheGemmHasTheBitsOfItsPlainTwin) {
  testing::Samples samples(0);
  for (const Format format : {Format::f64, Format::f32, Format::f16, Format::bf16, Format::e4m3}) {
    for (const char* order : {"sequential", "pairwise", "lanes:8", "(2+0)+(1+(4+3))", "wide"}) {
      for (const Mix mix : testing::kMixes) {
        const Reduction reduction = {format, parse_reduction_order(order), samples.below(3) != 0,
                                     samples.below(3) == 0};
        const int64_t m = 1 + samples.below(3);
        const int64_t k = samples.below(30);
        const int64_t n = 1 + samples.below(80);
        const Format operands = samples.below(2) == 0 ? format : Format::f32;
        const std::vector<double> a = samples.values(operands, mix, m * k);
        const std::vector<double> b = samples.values(operands, mix, k * n);
        const std::vector<double> c = samples.values(Format::f32, mix, m * n);
        const bool accumulate = samples.below(2) == 0;
        std::vector<double> expected = c;
        ordered_gemm_plain(reduction, {a.data(), m, k}, {b.data(), k, n}, {expected.data(), n, accumulate});
        testing::for_each_simd_target([&] {
          std::vector<double> d = c;
          ordered_gemm(reduction, {a.data(), m, k}, {b.data(), k, n}, {d.data(), n, accumulate});
          EXPECT_TRUE(testing::same_bits(d, expected, true)) << name_of(format) << " " << order;
        });
      }
    }
  }
}

}  // namespace
}  // namespace ulpscope
