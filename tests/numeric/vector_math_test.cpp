#include "numeric/vector_math.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "numeric/rounding.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Bounded {
  Unary function;
  long double (*exact)(long double);
  double ulps;
};

// The bounds of vector_math.h.
const Bounded kFunctions[] = {
    {Unary::exp, ::expl, 1.1},
    {Unary::tanh, ::tanhl, 3},
    {Unary::sigmoid, [](long double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {Unary::erf, ::erfl, 1.5},
    {Unary::gelu, [](long double x) { return x * std::erfc(-x / std::sqrt(2.0L)) / 2; }, 16},
    {Unary::sqrt, ::sqrtl, 0.501},
};

// Special values first, where they meet the vector loop. Then every scale at which some function changes its method.
std::vector<double> arguments() {
  std::vector<double> values = {0.0, -0.0, kInfinity, -kInfinity, kNan, 5e-324, 1e-300, -1e300, 1, -1, 709.78, -745.1};
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (const double scale : {1e-9, 0.01, 0.4, 1.5, 6.0, 40.0, 760.0}) {
    for (int i = 0; i < 20'001; ++i) values.push_back(scale * unit(random));
  }
  return values;
}

template <typename T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0;
}

TEST(VectorMath, FunctionsKeepTheirErrorBounds) {
  for (const Bounded& row : kFunctions) {
    double worst = 0;
    for (const double x : arguments()) {
      const long double exact = row.exact(x);
      const auto nearest = static_cast<double>(exact);
      const double actual = plain_function(row.function, x);
      if (std::isfinite(nearest)) {
        ASSERT_TRUE(std::isfinite(actual)) << x;
        worst = std::max(worst, static_cast<double>(std::abs(actual - exact) / ulp(nearest, Format::f64)));
      } else if (row.function == Unary::gelu && x == -kInfinity) {
        EXPECT_EQ(actual, 0) << "the limit, where the formula gives NaN";
      } else {
        ASSERT_TRUE(std::isnan(nearest) ? std::isnan(actual) : actual == nearest) << x;
      }
    }
    EXPECT_LE(worst, row.ulps) << "function " << static_cast<int>(row.function);
  }
}

TEST(VectorMath, FunctionsGiveTheBitsOfTheirTwinsOnEveryTarget) {
  const std::vector<double> values = arguments();
  for (const Bounded& row : kFunctions) {
    std::vector<double> expected = values;
    for (double& value : expected) value = plain_function(row.function, value);
    testing::for_each_simd_target([&] {
      std::vector<double> actual = values;
      map_function(row.function, actual, actual.data());
      EXPECT_TRUE(same_bits(actual, expected)) << "function " << static_cast<int>(row.function);
    });
  }
}

template <typename T>
void expect_arithmetic_like_its_twin() {
  const std::vector<double> values = arguments();
  const std::vector<T> a(values.begin(), values.begin() + 101);
  const std::vector<T> b(values.begin() + 1, values.begin() + 102);
  using enum Binary;
  for (const Binary operation : {add, subtract, multiply, divide, maximum, minimum}) {
    for (const int repeated : {0, 1, 2}) {
      const Stream<T> left{a.data(), repeated == 1};
      const Stream<T> right{b.data(), repeated == 2};
      std::vector<T> expected(a.size());
      for (size_t i = 0; i < a.size(); ++i) expected[i] = plain_arithmetic(operation, left[i], right[i]);
      testing::for_each_simd_target([&] {
        std::vector<T> actual(a.size());
        combine(operation, left, right, actual);
        EXPECT_TRUE(same_bits(actual, expected)) << "operation " << static_cast<int>(operation);
      });
    }
  }
}

TEST(VectorMath, ArithmeticGivesTheBitsOfItsTwinOnEveryTarget) {
  expect_arithmetic_like_its_twin<double>();
  expect_arithmetic_like_its_twin<float>();
}

TEST(VectorMath, NarrowingIsACastOnEveryTarget) {
  const std::vector<double> values = arguments();
  const std::vector<float> expected(values.begin(), values.end());
  testing::for_each_simd_target([&] {
    std::vector<float> actual(values.size());
    narrow(values, actual.data());
    EXPECT_TRUE(same_bits(actual, expected));
  });
}

TEST(VectorMath, LargestIsFoundAnywhereAndIgnoresNan) {
  testing::for_each_simd_target([] {
    EXPECT_EQ(largest({}), -kInfinity);
    for (size_t place = 0; place < 19; ++place) {
      std::vector<double> values(19, -7);
      values[(place + 8) % 19] = kNan;
      values[place] = -2;
      EXPECT_EQ(largest(values), -2);
    }
  });
}

}  // namespace
}  // namespace ulpscope
