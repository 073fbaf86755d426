#include "measure/close/close.h"

#include <gtest/gtest.h>

#include <bit>
#include <tuple>

#include "support/samples.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

// One element lies near the limit and the rest are equal, so that no neighbour sends its block to the full test.
TEST(Close, TheScreenPassesNothingThatTheFullTestFails) {
  testing::for_each_simd_target([] {
    testing::Samples samples(1);
    int failures = 0;
    for (int round = 0; round < 4000; ++round) {
      const Format format = std::array{Format::f64, Format::f32, Format::f16, Format::bf16}[round % 4];
      const Closeness closeness{samples.below(4) * std::ldexp(1.3, -samples.below(12)),
                                samples.below(2) * std::ldexp(1.7, -samples.below(26))};
      const double centre = samples.values(format, testing::kMixes[round % testing::kMixes.size()], 1)[0];
      const double limit = closeness.atol + closeness.rtol * std::abs(centre);
      const std::vector<double> expected(1 + samples.below(40), centre);
      std::vector<double> actual = expected;
      actual[samples.below(actual.size())] += limit + (samples.below(5) - 2) * ulp(limit, format);

      const Tensor a = Tensor::from_values(format, {std::ssize(actual)}, actual);
      const Tensor e = Tensor::from_values(format, {std::ssize(expected)}, expected);
      const int64_t count = find_mismatches_plain(a, e, closeness).count;
      ASSERT_EQ(find_mismatches(a, e, closeness).count, count) << name_of(format) << " near " << centre;
      failures += count > 0 ? 1 : 0;
    }
    EXPECT_GT(failures, 500);
    EXPECT_LT(failures, 3500);
  });
}

auto bits_of(const Mismatches& found) {
  return std::tuple(found.count, std::bit_cast<uint64_t>(found.absolute.value), found.absolute.index,
                    std::bit_cast<uint64_t>(found.relative.value), found.relative.index);
}

// Most elements lie within two steps of their limit, and in some rounds their errors are equal.
TEST(Close, TheVectorsFindTheMismatchesOfThePlainTest) {
  testing::for_each_simd_target([] {
    testing::Samples samples(2);
    constexpr std::array kFormats = {Format::f64, Format::f32, Format::f16, Format::bf16, Format::e5m2};
    for (int round = 0; round < 1000; ++round) {
      const Format format = kFormats[samples.below(kFormats.size())];
      const Format other = round % 8 == 0 ? kFormats[samples.below(kFormats.size())] : format;
      const Closeness closeness{samples.below(4) * std::ldexp(1.3, -samples.below(12)),
                                samples.below(2) * std::ldexp(1.7, -samples.below(26)), round % 2 == 0};
      const auto mix = testing::kMixes[round % testing::kMixes.size()];
      std::vector<double> expected = samples.values(format, mix, round % 100 == 0 ? 2500 : 1 + samples.below(40));
      if (round % 7 == 0) std::ranges::fill(expected, double{expected[0]});
      std::vector<double> actual = expected;
      for (double& value : actual) {
        const double limit = closeness.atol + closeness.rtol * std::abs(value);
        if (samples.below(4) > 0) value += limit + (samples.below(5) - 2) * ulp(limit, format);
      }
      const Tensor a = Tensor::from_values(other, {std::ssize(actual)}, actual);
      const Tensor e = Tensor::from_values(format, {std::ssize(expected)}, expected);
      ASSERT_EQ(bits_of(find_mismatches(a, e, closeness)), bits_of(find_mismatches_plain(a, e, closeness)))
          << "round " << round;
    }
  });
}

}  // namespace
}  // namespace ulpscope
