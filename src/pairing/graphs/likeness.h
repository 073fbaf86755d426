#pragma once

// How far apart two values of different graphs are.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "graph/array.h"

namespace ulpscope {

// An array's values at a few places that depend on its size alone.
struct Fingerprint {
  Fingerprint() = default;
  explicit Fingerprint(const Array& array);

  int64_t size = 0;
  std::vector<float> values;
  // The mean magnitude of the values, without masks.
  float scale = 0;
  // Whether the values are too few or too uniform for a resemblance to mean anything.
  bool is_featureless = true;
};

// A few of a fingerprint's values. Stored contiguously, they reject most unrelated fingerprints in a few instructions
// each.
class GapFilter {
 public:
  explicit GapFilter(const Fingerprint& fingerprint);

  // If true, the gap between the two fingerprints, which have one size, is more than `gap`. It sums some of the terms
  // of gap_between(), none of which is negative. The margin is for the roundings of f32.
  bool rules_out(const GapFilter& other, double gap) const {
    const float scale = std::max(scale_, other.scale_);
    float room = static_cast<float>(1.001 * gap * gap) * count_;
    std::array<float, 4> terms;
    for (size_t i = 0; i < values_.size(); i += terms.size()) {
      for (size_t lane = 0; lane < terms.size(); ++lane) {
        const float a = values_[i + lane];
        const float b = other.values_[i + lane];
        const float magnitude = std::abs(a) > std::abs(b) ? std::abs(a) : std::abs(b);
        const float ratio = (a - b) / (magnitude > scale ? magnitude : scale);
        const float square = ratio * ratio;
        terms[lane] = std::isnan(square) ? 0 : square;
      }
      room -= (terms[0] + terms[2]) + (terms[1] + terms[3]);
      if (room < 0) return true;
    }
    return false;
  }

 private:
  // NaN stands for a mask, and for a value that is not finite.
  std::array<float, 12> values_{};
  float scale_;
  // The number of values in the fingerprint.
  float count_;
};

// Returns the RMS of each element's difference over its own magnitude, or over the mean magnitude where that is larger,
// so that a few huge channels do not decide it. The gap is about the relative error if that is small, and about 1
// between unrelated values. Masks equal each other, as do NaNs. The gap is infinite if the sizes differ.
double gap_between(const Fingerprint& a, const Fingerprint& b);
double gap_between(const Array& a, const Array& b);
// Returns the largest difference of any one element, on the scale of gap_between().
double widest_gap(const Array& a, const Array& b);

}  // namespace ulpscope
