#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope {

// A fixed, well-mixed number for `seed`, so that samples are irregular and yet the same on every run.
constexpr uint64_t scramble(uint64_t seed) {
  seed = (seed + 1) * 0x9E3779B97F4A7C15;
  seed = (seed ^ (seed >> 32)) * 0xD6E8FEB86659FD93;
  return seed ^ (seed >> 32);
}

// Up to `count` rising indices below `size`: one from each of that many equal stretches.
std::vector<int64_t> spread_indices(int64_t size, int64_t count);

// Enough of a tensor to recognise it: its size, and its values at places that depend on the size alone.
class Sketch {
 public:
  explicit Sketch(const Tensor& tensor);

  int64_t size() const { return size_; }

  // The RMS difference over the RMS of both, if the two are alike: they correlate, or are nearly equal where they are
  // too short or too flat for a correlation to mean anything. The sizes must be equal.
  std::optional<double> distance_if_alike(const Sketch& other) const;

 private:
  int64_t size_;
  std::vector<double> values_;    // With 0 for masks and for what is not finite.
  std::vector<float> direction_;  // The values less their mean, at length 1; empty if too short or flat.
};

}  // namespace ulpscope
