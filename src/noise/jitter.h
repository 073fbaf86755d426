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

// One random rounding of Monte Carlo arithmetic. It rounds to the nearest point of a grid that is shifted by b and
// stretched by 1 / a, for an a near 1. So x moves by -w(a |x| / step + b) step / a, where w(t) = t - round(t).
//
// Like real rounding, and unlike independent noise, it treats equal values alike, so it does not average out over a
// flat region; it erases differences that are far below a step; it is odd; and it never moves a value by more than its
// size. Zeros, infinities and NaNs stay.
//
// Two close values are seldom rounded apart, so all copies could miss the full step that their difference then has. One
// rounding in five therefore scatters: its sawtooth is far shorter than a step, which keeps only equal values together.
// For a dump that may hide differences, every second rounding scatters, and its phase then also advances with the
// element's index. Each rounding has its own rate of advance, since with one rate some pairs of elements would stay
// together in all copies.
template <typename T>
struct Jitter {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  static constexpr Bits kExponentMask = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  // Subtracting the bits of a power of two from this constant gives the bits of its reciprocal.
  static constexpr Bits kTwiceOne = 2 * std::bit_cast<Bits>(T{1});

  // The teeth in one step of a rounding that scatters. With this many, the sawtooth of an f16 grid still has 6 bits
  // when it is computed in f32.
  static constexpr T kTeethInStep = 31;
  // The phases repeat after this many elements, so that the index is exact in f32.
  static constexpr size_t kPlaces = 1 << 12;

  Jitter(const Grid& grid, Seed seed)
      : amplitude(static_cast<T>(-std::ldexp(grid.width() / stretch(seed.then(0).uniform()), -grid.fraction_bits))),
        frequency((scatters(grid, seed) ? kTeethInStep : 1) / -amplitude),
        phase(static_cast<T>(seed.then(1).uniform())),
        phase_step(
            scatters(grid, seed) && grid.may_hide_differences ? static_cast<T>(0.2 + 0.6 * seed.then(3).uniform()) : 0),
        exact_steps(grid.is_exact_on_grid ? static_cast<T>(std::ldexp(1, grid.fraction_bits)) : 0),
        // Subnormal intermediates are slow on some CPUs.
        lowest_binade(std::max(static_cast<T>(grid.min_normal()), std::numeric_limits<T>::min() * T{0x1p40})),
        flush_below(grid.flushes_subnormals ? static_cast<T>(grid.min_normal()) : 0) {}

  // Returns the factor a. It is between 4% and 16% away from 1, so that neighbours on the real grid do not all move
  // alike.
  static double stretch(double uniform) { return 1 + std::copysign(0.04, uniform - 0.5) + 0.24 * (uniform - 0.5); }

  static bool scatters(const Grid& grid, Seed seed) {
    return seed.then(2).uniform() < (grid.may_hide_differences ? 0.5 : 0.2);
  }

  // The plain twin of jitter_array.
  T operator()(T value, size_t place = 0) const {
    const T size = std::abs(value);
    if (!std::isfinite(size)) return value;
    const T binade = std::max(std::bit_cast<T>(std::bit_cast<Bits>(size) & kExponentMask), lowest_binade);
    const T significand = size * std::bit_cast<T>(kTwiceOne - std::bit_cast<Bits>(binade));
    const T steps = significand * exact_steps;
    if (exact_steps > 0 && size >= flush_below && steps == std::nearbyint(steps)) return value;
    const T t = significand * frequency + (phase + phase_step * static_cast<T>(place % kPlaces));
    const T w = t - std::nearbyint(t);
    const T error = size < flush_below ? std::copysign(size, w) : std::clamp(w * amplitude * binade, -size, size);
    return std::copysign(std::min(size + error, std::numeric_limits<T>::max()), value);
  }

  T amplitude;
  T frequency;
  T phase;
  T phase_step;
  // The real grid's steps in a binade, or 0 if values on it move too.
  T exact_steps;
  T lowest_binade;
  T flush_below;
};

}  // namespace ulpscope
