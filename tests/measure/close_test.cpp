#include "measure/close/close.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace ulpscope
