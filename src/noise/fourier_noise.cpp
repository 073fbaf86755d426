// Every term of a transform reaches every bin, so the error of a bin follows the power of its whole spectrum.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "graph/ops/fourier.h"
#include "noise/noise_terms.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// This constant was measured. For a length that is no power of two, onnxruntime uses a chirp whose angles, of up to pi
// times the length, are rounded before they are reduced. That errs by 1.35 length 2^-24 of the spectrum's RMS, at
// lengths from 400 to 8,000.
constexpr double kChirpError = 1.35 / 4;

// What one pass of an FFT stores feeds a set of bins that are equal modulo a divisor of the length, and its error
// follows their mean power. So a pure tone errs most at the bins half, a quarter or an eighth of the spectrum away.
// This returns the sum of those means over the passes, for each bin. It takes odd factors to spread their error evenly.
std::vector<double> summed_over_passes(std::vector<double> power) {
  const size_t length = power.size();
  std::vector<double> sums = power;
  size_t period = length;
  while (period % 2 == 0) {
    period /= 2;
    for (size_t i = 0; i < period; ++i) power[i] = (power[i] + power[i + period]) / 2;
    for (size_t i = 0; i < length; ++i) sums[i] += power[i % period];
  }
  const double mean = std::accumulate(power.begin(), power.begin() + period, 0.0) / static_cast<double>(period);
  for (double& sum : sums) sum += mean * std::log2(period);
  return sums;
}

}  // namespace

OperatorNoise fourier_noise(const NoiseSite& site) {
  const auto transform = ops::FourierTransform::of(site.node, site.inputs);
  const int64_t length = transform.length;
  const Shape& shape = site.result.shape();
  const int64_t bins = shape[transform.axis];
  const int64_t parts = shape.back();
  const int64_t stride = element_count(std::span(shape).subspan(transform.axis + 1));

  const Roundoffs& roundoffs = site.roundoffs;
  const double pass = std::pow(kRoundingSigma * roundoffs.stored, 2);
  // A port may multiply with a matrix instead, and add up the terms in one chain, as in sum_noise.
  const double chain = std::pow(kRoundingSigma * std::max(roundoffs.scalar, roundoffs.accumulator), 2) *
                       std::min<double>(length, policy::kLongestChain);
  const double chirp = std::has_single_bit<uint64_t>(length) ? 0 : std::pow(kChirpError * roundoffs.scalar * length, 2);

  const auto y = site.result.values<double>();
  std::vector<double> variances(y.size());
  parallel_for_each(site.result.size() / bins / parts, [&](int64_t line) {
    const int64_t first = line * parts / stride * bins * stride + line * parts % stride;
    std::vector<double> power(length);
    for (int64_t bin = 0; bin < length; ++bin) {
      const int64_t at = first + (bin < bins ? bin : length - bin) * stride;
      for (int64_t part = 0; part < parts; ++part)
        power[bin] += y[at + part] * y[at + part] / static_cast<double>(parts);
    }
    const double mean = std::accumulate(power.begin(), power.end(), 0.0) / static_cast<double>(length);
    const std::vector<double> passes = summed_over_passes(power);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double variance = pass * passes[bin] + (chain / 2 + chirp) * mean + chain / 3 * power[bin];
      std::fill_n(&variances[first + bin * stride], parts, variance);
    }
  });
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) { return std::sqrt(variances[i]); })};
}

}  // namespace ulpscope
