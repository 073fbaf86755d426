#include "measure/statistics.h"

#include <cmath>
#include <random>
#include <tuple>
#include <vector>

#include "explain/examine.h"
#include "measure/error_scale.h"
#include "measure/grid.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

std::vector<double> gaussian(size_t count, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal;
  std::vector<double> values(count);
  for (double& value : values) value = normal(generator);
  return values;
}

// The scalar target is the plain twin of the others.
TEST(Statistics, HaveTheSameBitsOnEverySimdTarget) {
  for (const Shape& shape : {Shape{3}, Shape{41, 7}, Shape{5, 2051}}) {
    const std::vector<double> values = gaussian(element_count(shape), 1);
    const Tensor reference = Tensor::from_values(Format::f32, shape, values);
    const Tensor port = Tensor::from_values(Format::bf16, shape, values);
    std::vector<std::vector<double>> results;
    testing::for_each_simd_target([&] {
      const auto [statistics, scores] = measure(reference, port, ErrorScale::local(reference, 0, 1e-3));
      results.push_back({statistics.max_error, statistics.mean_error, statistics.relative_rms, statistics.cosine,
                         statistics.psnr, scores.rms, scores.max, static_cast<double>(scores.above_one)});
      EXPECT_EQ(results.back(), results.front());
      EXPECT_LE(statistics.port_fraction_bits, 7);
    });
  }
}

TEST(StepCounts, AreTheDistanceBetweenCodesOnEverySimdTarget) {
  for (const Format format : {Format::e4m3, Format::f16, Format::bf16, Format::f32, Format::f64}) {
    const auto position = [&](double value) {
      return static_cast<int64_t>(encode(std::abs(value), format)) * (value < 0 ? -1 : 1);
    };
    // Both signs, from below the smallest subnormal to above the smallest normal number.
    std::vector<double> reference = gaussian(1001, 1);
    std::vector<double> port = gaussian(1001, 2);
    StepCounts expected;
    for (size_t i = 0; i < port.size(); ++i) {
      reference[i] *= std::ldexp(ulp(0, format), static_cast<int>(i) % (info(format).fraction_bits + 5));
      port[i] = reference[i] + port[i] * ulp(reference[i], format);
      const uint64_t steps = std::abs(position(port[i]) - position(reference[i]));
      expected.append({steps == 0 ? 1 : 0, steps <= 1 ? 1 : 0, steps});
    }
    testing::for_each_simd_target([&] {
      const StepCounts steps = count_steps(Tensor::from_values(Format::f64, {1001}, reference),
                                           Tensor::from_values(Format::f64, {1001}, port), format);
      EXPECT_EQ(std::tie(steps.none, steps.at_most_one, steps.max),
                std::tie(expected.none, expected.at_most_one, expected.max));
    });
  }
}

TEST(Examine, PlacesErrorsByTheGivenSigma) {
  const Shape shape = {64, 32};
  const std::vector<double> reference = gaussian(2048, 1);
  std::vector<double> port = gaussian(2048, 2);
  std::vector<double> sigma(2048, 0.01);
  for (size_t i = 0; i < port.size(); ++i) port[i] = reference[i] + 0.01 * port[i];
  // The errors are even, but rows 16 to 23 should have been far more exact.
  std::fill_n(sigma.begin() + 16 * 32, 8 * 32, 1e-4);
  const auto tensor = [&](const std::vector<double>& values) {
    return Tensor::from_values(Format::f32, shape, values);
  };

  Stage stage{.statistics = measure(tensor(reference), tensor(port))};
  examine(tensor(reference), tensor(port), {.expected = ErrorScale::given(tensor(sigma)), .picture = true}, stage);
  ASSERT_EQ(stage.patterns.size(), 1);
  EXPECT_NE(stage.patterns[0].detail.find("indices 16-23 of axis 0"), std::string::npos) << stage.patterns[0].detail;
  EXPECT_NEAR(stage.picture->cells[512], std::abs(port[512] - reference[512]) / 1e-4, 0.01);
}

}  // namespace
}  // namespace ulpscope
