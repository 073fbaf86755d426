#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope {

inline constexpr double kMinCorrelation = 0.9;

// The first components of a sketch's direction. They are stored inline, so most unrelated sketches are rejected without
// a cache miss.
struct ShortSketch {
  std::array<float, 48> direction{};
  bool is_known = false;

  bool rules_out(const ShortSketch& other) const {
    std::array<float, 4> gaps{};
    for (size_t i = 0; i < direction.size(); i += gaps.size()) {
      for (size_t lane = 0; lane < gaps.size(); ++lane) {
        const float step = direction[i + lane] - other.direction[i + lane];
        gaps[lane] += step * step;
      }
    }
    return is_known && other.is_known && gaps[0] + gaps[1] + gaps[2] + gaps[3] > 2 - 2 * kMinCorrelation;
  }
};

// Enough of a tensor to recognise it: its size, and its values at places that depend on the size alone.
class Sketch {
 public:
  explicit Sketch(const Tensor& tensor);

  int64_t size() const { return size_; }
  ShortSketch shortened() const;

  // The RMS difference over the RMS of both, if the two are alike: they correlate, or are nearly equal where they are
  // too short or too flat for a correlation to mean anything. The sizes must be equal.
  std::optional<double> distance_if_alike(const Sketch& other) const;

  // The plain distance between the values, for which the triangle inequality holds. The sizes must be equal.
  double euclidean_distance(const Sketch& other) const;
  // A bound on the euclidean_distance() of every sketch whose distance_if_alike() is at most `distance`.
  double euclidean_radius(double distance) const;

  // Whether the small, middling and large values are each within a factor of 2 of the other's, in whatever order.
  bool has_magnitudes_like(const Sketch& other) const;

 private:
  int64_t size_;
  std::vector<double> values_;  // Masks and non-finite values are replaced by 0.
  // The values minus their mean, normalised to length 1. It is empty if they are too few or nearly constant.
  std::vector<float> direction_;
};

}  // namespace ulpscope
