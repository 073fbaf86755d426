#include "pairing/graphs/likeness.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "numeric/special_values.h"

namespace ulpscope {
namespace {

// With so few values the filter sees most of the gap, so that its bound is tight.
TEST(GapFilter, RulesOutNoPairWithinTheGap) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  const std::array specials = {0.0, -1e9, -3e38, 3e38, kInfinity, -kInfinity, std::nan("")};
  int ruled_out = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<double> a(8 + random() % 12);
    for (double& value : a) value = uniform(random);
    std::vector<double> b = a;
    const double noise = std::ldexp(1, -(round % 12));
    for (double& value : b) value += noise * uniform(random);
    if (round % 3 == 0) a[random() % 3] = specials[random() % specials.size()];
    if (round % 5 == 0) b[random() % 3] = specials[random() % specials.size()];
    const Fingerprint ours(Array::of(Format::f32, {std::ssize(a)}, a));
    const Fingerprint theirs(Array::of(Format::f32, {std::ssize(b)}, b));
    const double gap = gap_between(ours, theirs);
    ASSERT_FALSE(GapFilter(ours).rules_out(GapFilter(theirs), gap)) << "round " << round;
    ruled_out += GapFilter(ours).rules_out(GapFilter(theirs), gap / 2) ? 1 : 0;
  }
  EXPECT_GT(ruled_out, 1000);
}

}  // namespace
}  // namespace ulpscope
