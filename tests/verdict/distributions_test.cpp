#include "verdict/distributions.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

namespace ulpscope {
namespace {

TEST(Distributions, MatchTheClosedForms) {
  for (const double tail : {0.05, 1e-6, 1e-13}) {
    // With one degree of freedom t is Cauchy's, and F(2, n) exceeds x with probability (1 + 2x/n)^(-n/2).
    EXPECT_NEAR(t_two_sided_point(std::max(tail, 1e-9), 1) * std::tan(std::max(tail, 1e-9) * std::numbers::pi / 2), 1,
                1e-6);
    for (const double n : {3.5, 32.0, 3200.0}) {
      EXPECT_NEAR(f_upper_point(tail, 2, n) / (n / 2 * (std::pow(tail, -2 / n) - 1)), 1, 1e-6);
    }
  }
}

TEST(Distributions, MatchThePrintedTables) {
  EXPECT_NEAR(t_two_sided_point(0.05, 16), 2.120, 5e-4);
  EXPECT_NEAR(t_two_sided_point(0.001, 16), 4.015, 5e-4);
  EXPECT_NEAR(f_upper_point(0.01, 10, 20), 3.37, 5e-3);
}

}  // namespace
}  // namespace ulpscope
