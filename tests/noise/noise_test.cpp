#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "noise/ensemble.h"
#include "noise/folded_tables.h"
#include "noise/jitter.h"
#include "noise/noise_kernels.h"
#include "numeric/special_values.h"
#include "support/samples.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

using testing::for_each_simd_target;
using testing::same_bits;

// An odd count leaves a tail on every target.
Array awkward_values(Element element) {
  std::mt19937 engine(1);
  std::vector<double> values = {0, -0.0, kInfinity, -kInfinity, kNan, 1e-42, -6e-8, 3.4e38, 65504};
  while (values.size() < 1001) {
    values.push_back(std::ldexp(std::normal_distribution()(engine), static_cast<int>(engine() % 60) - 40));
  }
  return Array::of(Format::f64, {std::ssize(values)}, values).as(element);
}

std::vector<double> all_of(const Array& values) { return values.to_tensor().values(); }

template <typename T>
void expect_jitter_as_its_twin(Element element, const Grid& grid) {
  const Array values = awkward_values(element);
  // Among these seeds are some that scatter.
  for (int number = 0; number < 24; ++number) {
    const Seed seed = Seed().then(number);
    std::vector<double> expected;
    for (const T value : values.values<T>()) expected.push_back(Jitter<T>(grid, seed)(value, expected.size()));
    for_each_simd_target([&] {
      Array result(element, Format::f64, values.shape());
      jitter_array(values, grid, seed, result);
      EXPECT_TRUE(same_bits(all_of(result), expected, true));
    });
  }
}

TEST(Jitter, HasTheBitsOfItsPlainTwin) {
  for (int options = 0; options < 8; ++options) {
    const auto grid_of = [&](Format format) {
      Grid grid = Grid::of(format, (options & 1) != 0);
      grid.is_exact_on_grid = (options & 2) != 0;
      grid.may_hide_differences = (options & 4) != 0;
      return grid;
    };
    expect_jitter_as_its_twin<float>(Element::f32, grid_of(Format::f16));
    expect_jitter_as_its_twin<float>(Element::f32, grid_of(Format::bf16));
    expect_jitter_as_its_twin<double>(Element::f64, grid_of(Format::f32));
  }
}

TEST(Jitter, LeavesValuesThatTheFormatHoldsExactly) {
  Grid grid = Grid::of(Format::bf16);
  grid.is_exact_on_grid = true;
  const Jitter<double> jitter(grid, Seed().then(3));
  for (const double value : {1.0, -0.375, 200.0}) EXPECT_EQ(jitter(value), value);
  EXPECT_NE(jitter(0.3), 0.3);
}

TEST(Jitter, IsOddAndLeavesZerosAndInfinities) {
  const Jitter<double> jitter(Grid::of(Format::f16), Seed().then(3));
  for (const double value : {0.3, 1e-7, 1000.1}) EXPECT_EQ(jitter(-value), -jitter(value));
  for (const double value : {0.0, kInfinity}) EXPECT_EQ(jitter(value), value);
}

TEST(Jitter, ErrsAsMuchAsRoundingDoes) {
  std::mt19937 engine(2);
  double ours = 0;
  double real = 0;
  for (int i = 0; i < 20'000; ++i) {
    const double x = std::uniform_real_distribution(1.0, 8.0)(engine);
    ours += std::pow(Jitter<double>(Grid::of(Format::bf16), Seed().then(i))(x) - x, 2);
    real += std::pow(round_to(x, Format::bf16) - x, 2);
  }
  // Each sum has a relative standard error of 1%. Stretching the grid by a multiplies the squares by 1 / a^2, whose
  // mean over 0.84 to 0.96 and 1.04 to 1.16 is 1.034.
  EXPECT_NEAR(ours / real, 1.034, 0.04);
}

template <typename T>
void expect_noise_as_its_twin(Element element) {
  const Array values = awkward_values(element);
  const std::vector<float> sigma(values.size(), 0.37F);
  const Seed seed = Seed().then(11);
  std::vector<double> expected;
  auto counter = static_cast<uint32_t>(seed.bits());
  for (const T value : values.values<T>()) expected.push_back(value + static_cast<T>(0.37F * bell_draw(counter++)));
  for_each_simd_target([&] {
    Array result = unshared(values, element);
    add_noise(result, sigma, seed);
    EXPECT_TRUE(same_bits(all_of(result), expected, true));
  });
}

TEST(Deviations, HaveTheBitsOfTheirPlainTwins) {
  std::mt19937 engine(3);
  const auto draws = [&] {
    std::vector<float> values(1001);
    for (float& value : values) value = std::normal_distribution<float>()(engine);
    return values;
  };
  const std::vector<float> sigma = draws();
  const std::vector<float> score = draws();
  const std::vector<float> sign = draws();
  const std::vector<float> offset = draws();
  const Array exact = Array::of(Format::f64, {1001}, std::vector<double>(1001, 0.1));
  for (const Element element : {Element::f32, Element::f64}) {
    const Array copy = awkward_values(element);
    Array expected(element, Format::f64, copy.shape());
    for (int64_t i = 0; i < copy.size(); ++i) {
      expected.set(i, 0.1 + (static_cast<float>(copy.at(i) - 0.1) + (sigma[i] * score[i] * sign[i] + offset[i])));
    }
    for_each_simd_target([&] {
      std::vector<float> deviations(copy.size());
      find_deviations(copy, exact.values<double>(), deviations);
      add_scaled_scores(deviations, {sigma.data(), score.data(), sign.data(), offset.data()});
      EXPECT_TRUE(same_bits(all_of(with_deviations(exact, deviations, element)), all_of(expected), true));
    });
  }
}

TEST(Noise, HasTheBitsOfItsPlainTwin) {
  expect_noise_as_its_twin<float>(Element::f32);
  expect_noise_as_its_twin<double>(Element::f64);
}

TEST(Noise, DrawsHaveUnitVariance) {
  constexpr int kDraws = 100'000;
  double sum = 0;
  double squares = 0;
  for (uint32_t counter = 0; counter < kDraws; ++counter) {
    sum += bell_draw(counter);
    squares += std::pow(bell_draw(counter), 2);
  }
  // Four standard errors each.
  EXPECT_NEAR(sum / kDraws, 0, 4 / std::sqrt(kDraws));
  EXPECT_NEAR(squares / kDraws, 1, 4 * std::sqrt(2.0 / kDraws));
}

TEST(Noise, SquaredDeviationsHaveTheBitsOfAPlainLoop) {
  for (const Element element : {Element::f32, Element::f64}) {
    const Array copy = awkward_values(element);
    const std::vector<double> exact(copy.size() - 2, 0.1);
    std::vector<double> expected;
    for (int64_t i = 2; i < copy.size(); ++i) expected.push_back(1 + (0.1 - copy.at(i)) * (0.1 - copy.at(i)));
    for_each_simd_target([&] {
      std::vector<double> sums(exact.size(), 1);
      add_squared_deviations(copy, 2, exact, sums);
      EXPECT_TRUE(same_bits(sums, expected, true));
    });
  }
}

TEST(Noise, SigmasHaveTheBitsOfAPlainLoop) {
  const Array values = awkward_values(Element::f64);
  const auto exact = values.values<double>();
  std::vector<double> variances(exact.rbegin(), exact.rend());
  for (double& variance : variances) variance *= variance * 1e-7;
  std::vector<double> column_floors(exact.size(), 1e-14);
  for (size_t i = 0; i < column_floors.size(); i += 3) column_floors[i] = 0;
  for (const bool flushes : {false, true}) {
    const VarianceFloors floors{Grid::of(Format::f16, flushes), 1e-13, column_floors.data()};
    std::vector<double> expected;
    for (size_t i = 0; i < exact.size(); ++i) {
      const double sigma = std::sqrt(std::max(variances[i], floors.at(i, exact[i])));
      expected.push_back(std::isfinite(sigma) && std::isfinite(exact[i]) ? sigma : INFINITY);
    }
    for_each_simd_target([&] {
      std::vector<double> sigmas = variances;
      variances_to_sigmas(sigmas, exact, floors);
      EXPECT_TRUE(same_bits(sigmas, expected));
    });
  }
}

template <typename Entry>
Array table_of(const Entry& entry) {
  std::vector<double> values;
  for (int row = 0; row < 300; ++row) {
    for (int column = 0; column < 8; ++column) values.push_back(entry(row, column));
  }
  return Array::of(Format::f32, {1, 300, 8}, values);
}

TEST(FoldedTables, ErrByTheSlopeTimesTheAngle) {
  const auto angle = [](int row, int column) { return row * std::pow(1e4, -column / 8.0); };
  const Array sigma =
      folded_table_sigma(table_of([&](int row, int column) { return std::cos(angle(row, column)); }), 1e-6);
  ASSERT_TRUE(sigma);
  const double expected = 1e-6 * angle(299, 1) * std::abs(std::sin(angle(299, 1)));
  EXPECT_NEAR(sigma.at(299 * 8 + 1), expected, expected / 100);
  EXPECT_TRUE(is_folded_table(table_of([&](int row, int column) { return 1.2 * std::sin(angle(row, column)); })));
}

TEST(FoldedTables, AreNotWeightsMasksOrRamps) {
  std::mt19937 engine(3);
  EXPECT_FALSE(
      is_folded_table(table_of([&](int row, int) { return row * std::normal_distribution(0.0, 0.01)(engine); })));
  EXPECT_FALSE(is_folded_table(table_of([](int row, int column) { return column <= row ? 1.0 : 0.0; })));
  EXPECT_FALSE(is_folded_table(table_of([](int row, int) { return row / 300.0; })));
  EXPECT_FALSE(is_folded_table(table_of([](int, int) { return 0.0; })));
}

}  // namespace
}  // namespace ulpscope
