#pragma once

// Counter-based random numbers: a draw depends on where it is used, never on what was drawn before or on which thread.

#include <cstdint>

namespace ulpscope {

class Seed {
 public:
  constexpr Seed() = default;

  // An unrelated seed for each `index`. The mixing is SplitMix64's (Steele, Lea and Flood, 2014).
  constexpr Seed then(uint64_t index) const {
    uint64_t x = bits_ + (index + 1) * 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return Seed(x ^ (x >> 31));
  }

  constexpr uint64_t bits() const { return bits_; }
  // Returns a number in [0, 1).
  constexpr double uniform() const { return static_cast<double>(bits_ >> 11) * 0x1p-53; }

 private:
  constexpr explicit Seed(uint64_t bits) : bits_(bits) {}

  uint64_t bits_ = 0;
};

// These are the multipliers of Chris Wellons's "lowbias32" hash. A 32-bit hash is used because every SIMD target can
// multiply 32-bit integers.
inline constexpr uint32_t kMixFirst = 0x7FEB352D;
inline constexpr uint32_t kMixSecond = 0x846CA68B;
// Four bytes sum to 510 on average, with a variance of 4 (256^2 - 1) / 12.
inline constexpr int kByteSumMean = 510;
inline constexpr float kByteSumScale = 1 / 147.8005F;

// Returns a nearly Gaussian number with mean 0 and variance 1, made from a sum of four uniform bytes. Only its variance
// matters to the verdict.
constexpr float bell_draw(uint32_t counter) {
  uint32_t x = (counter ^ (counter >> 16)) * kMixFirst;
  x = (x ^ (x >> 15)) * kMixSecond;
  x ^= x >> 16;
  x = (x & 0x00FF00FF) + ((x >> 8) & 0x00FF00FF);
  return static_cast<float>(static_cast<int>((x & 0xFFFF) + (x >> 16)) - kByteSumMean) * kByteSumScale;
}

}  // namespace ulpscope
