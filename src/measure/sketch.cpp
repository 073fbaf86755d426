#include "measure/sketch.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "measure/sampling.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr int64_t kSketchLength = 256;
// Unrelated Gaussian vectors of this length reach kMinCorrelation once in a million tries.
constexpr size_t kMinCorrelatedLength = 16;
constexpr double kNearlyEqual = 0.02;

}  // namespace

Sketch::Sketch(const Tensor& tensor) : size_(tensor.size()), values_(std::min(size_, kSketchLength)) {
  if (size_ <= kSketchLength) {
    tensor.read(0, values_);
  } else {
    double* value = values_.data();
    for (const int64_t index : spread_indices(size_, kSketchLength)) tensor.read(index, std::span(value++, 1));
  }
  double mean = 0;
  for (double& value : values_) {
    if (!std::isfinite(value) || value <= policy::kMaskLevel) value = 0;
    mean += value / values_.size();
  }
  double squares = 0;
  for (const double value : values_) squares += (value - mean) * (value - mean);
  if (values_.size() < kMinCorrelatedLength || !(squares > 1e-20 * mean * mean)) return;
  for (const double value : values_) direction_.push_back(static_cast<float>((value - mean) / std::sqrt(squares)));
}

ShortSketch Sketch::shortened() const {
  ShortSketch short_sketch{.is_known = !direction_.empty()};
  std::copy_n(direction_.begin(), std::min(direction_.size(), short_sketch.direction.size()),
              short_sketch.direction.begin());
  return short_sketch;
}

double Sketch::euclidean_distance(const Sketch& other) const {
  // Separate sums let the additions overlap.
  std::array<double, 4> sums{};
  size_t i = 0;
  for (; i + sums.size() <= values_.size(); i += sums.size()) {
#pragma GCC unroll 4
    for (size_t lane = 0; lane < sums.size(); ++lane) {
      const double step = values_[i + lane] - other.values_[i + lane];
      sums[lane] += step * step;
    }
  }
  for (; i < values_.size(); ++i) sums[0] += (values_[i] - other.values_[i]) * (values_[i] - other.values_[i]);
  return std::sqrt(sums[0] + sums[1] + sums[2] + sums[3]);
}

// At a Euclidean distance r the other sketch is at most r longer, so r <= distance (length + r).
double Sketch::euclidean_radius(double distance) const {
  // Squares may underflow below this, and overflow above its reciprocal.
  constexpr double kLeastLength = 1e-150;
  if (direction_.empty()) distance = std::min(distance, kNearlyEqual);
  const double length = std::sqrt(std::inner_product(values_.begin(), values_.end(), values_.begin(), 0.0));
  return distance < 1 && length < 1 / kLeastLength ? (distance * length + kLeastLength) / (1 - distance) : kInfinity;
}

bool Sketch::has_magnitudes_like(const Sketch& other) const {
  if (values_.size() < kMinCorrelatedLength) return false;
  const auto sorted = [](std::vector<double> values) {
    for (double& value : values) value = std::abs(value);
    std::ranges::sort(values);
    return values;
  };
  const std::vector<double> own = sorted(values_);
  const std::vector<double> theirs = sorted(other.values_);
  return std::ranges::all_of(std::array{3, 5, 7, 9}, [&](size_t tenths) {
    const size_t i = own.size() * tenths / 10;
    return own[i] <= 2 * theirs[i] && theirs[i] <= 2 * own[i];
  });
}

std::optional<double> Sketch::distance_if_alike(const Sketch& other) const {
  const bool can_correlate = !direction_.empty() && !other.direction_.empty();
  if (can_correlate) {
    // Between unit vectors the squared distance is 2 - 2 correlation, so most unrelated sketches are rejected after a
    // few terms.
    float gap = 0;
    for (size_t i = 0; i < direction_.size(); ++i) {
      gap += (direction_[i] - other.direction_[i]) * (direction_[i] - other.direction_[i]);
      if (gap > 2 - 2 * kMinCorrelation) return std::nullopt;
    }
  }
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < values_.size(); ++i) {
    errors += (values_[i] - other.values_[i]) * (values_[i] - other.values_[i]);
    squares += (values_[i] * values_[i] + other.values_[i] * other.values_[i]) / 2;
  }
  const double distance = std::sqrt(errors / squares);  // This is NaN for two tensors of zeros, which prove nothing.
  return can_correlate || distance <= kNearlyEqual ? std::optional(distance) : std::nullopt;
}

}  // namespace ulpscope
