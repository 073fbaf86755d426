#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "noise/grid.h"
#include "noise/random.h"

namespace ulpscope {

// One made-up rounding onto a grid: x moves by step(x) w(a |x| / step(x) + b), where w(t) = t - round(t).
//
// Like real rounding, and unlike independent noise, it treats equal values alike, so it does not average out over a
// flat region; it is odd; and it never moves a value by more than its size. Zeros, infinities and NaNs stay.
template <typename T>
struct Jitter {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  static constexpr Bits kExponentMask = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  // Less the bits of a power of two, these are the bits of its reciprocal.
  static constexpr Bits kTwiceOne = 2 * std::bit_cast<Bits>(T{1});

  Jitter(const Grid& grid, Seed seed)
      : frequency(static_cast<T>(std::ldexp(1 + seed.then(0).uniform(), grid.fraction_bits))),
        phase(static_cast<T>(seed.then(1).uniform())),
        amplitude(static_cast<T>(std::ldexp(grid.width(), -grid.fraction_bits))),
        // Subnormal intermediates are slow on some CPUs.
        lowest_binade(std::max(static_cast<T>(grid.min_normal()), std::numeric_limits<T>::min() * T{0x1p40})),
        flush_below(grid.flushes_subnormals ? static_cast<T>(grid.min_normal()) : 0) {}

  // The plain twin of jitter_array.
  T operator()(T value) const {
    const T size = std::abs(value);
    if (!std::isfinite(size)) return value;
    const T binade = std::max(std::bit_cast<T>(std::bit_cast<Bits>(size) & kExponentMask), lowest_binade);
    const T t = size * std::bit_cast<T>(kTwiceOne - std::bit_cast<Bits>(binade)) * frequency + phase;
    const T w = t - std::nearbyint(t);
    const T error = size < flush_below ? std::copysign(size, w) : std::clamp(w * amplitude * binade, -size, size);
    return std::copysign(std::min(size + error, std::numeric_limits<T>::max()), value);
  }

  T frequency;
  T phase;
  T amplitude;
  T lowest_binade;
  T flush_below;
};

}  // namespace ulpscope
