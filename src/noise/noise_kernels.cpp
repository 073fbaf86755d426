#include "noise/noise_kernels.h"

#include <cstddef>
#include <limits>

#include "noise/jitter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "noise/noise_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
void jitter_values(std::span<const T> values, const Jitter<T> jitter, T* results) {
  const hn::ScalableTag<T> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const auto largest = hn::Set(d, std::numeric_limits<T>::max());
  const auto lane_numbers = hn::Iota(d, 0);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    const auto value = hn::LoadU(d, values.data() + i);
    const auto size = hn::Abs(value);
    const auto binade =
        hn::Max(hn::And(size, hn::BitCast(d, hn::Set(du, Jitter<T>::kExponentMask))), hn::Set(d, jitter.lowest_binade));
    const auto reciprocal = hn::BitCast(d, hn::Set(du, Jitter<T>::kTwiceOne) - hn::BitCast(du, binade));
    const auto significand = size * reciprocal;
    auto phase = hn::Set(d, jitter.phase);
    if (jitter.phase_step > 0)
      phase += hn::Set(d, jitter.phase_step) * (lane_numbers + hn::Set(d, static_cast<T>(i % Jitter<T>::kPlaces)));
    const auto t = significand * hn::Set(d, jitter.frequency) + phase;
    const auto w = t - hn::Round(t);
    auto error = hn::Min(hn::Max(w * hn::Set(d, jitter.amplitude) * binade, hn::Neg(size)), size);
    if (jitter.exact_steps > 0) {
      const auto steps = significand * hn::Set(d, jitter.exact_steps);
      error = hn::IfThenZeroElse(steps == hn::Round(steps), error);
    }
    if (jitter.flush_below > 0) {
      error = hn::IfThenElse(size < hn::Set(d, jitter.flush_below), hn::CopySignToAbs(size, w), error);
    }
    const auto moved = hn::CopySignToAbs(hn::Min(size + error, largest), value);
    hn::StoreU(hn::IfThenElse(size <= largest, moved, value), d, results + i);
  }
  for (; i < values.size(); ++i) results[i] = jitter(values[i], i);
}

template <typename T>
void add_bell_draws(std::span<T> values, const float* sigma, uint32_t counter) {
  const hn::ScalableTag<T> d;
  const hn::Rebind<float, decltype(d)> df;
  const hn::RebindToUnsigned<decltype(df)> du;
  const hn::RebindToSigned<decltype(df)> di;
  const auto even_bytes = hn::Set(du, 0x00FF00FF);
  auto counters = hn::Iota(du, counter);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d), counters += hn::Set(du, hn::Lanes(d))) {
    auto x = hn::Xor(counters, hn::ShiftRight<16>(counters)) * hn::Set(du, kMixFirst);
    x = hn::Xor(x, hn::ShiftRight<15>(x)) * hn::Set(du, kMixSecond);
    x = hn::Xor(x, hn::ShiftRight<16>(x));
    x = hn::And(x, even_bytes) + hn::And(hn::ShiftRight<8>(x), even_bytes);
    const auto sum = hn::BitCast(di, hn::And(x, hn::Set(du, 0xFFFF)) + hn::ShiftRight<16>(x));
    const auto draw = hn::ConvertTo(df, sum - hn::Set(di, kByteSumMean)) * hn::Set(df, kByteSumScale);
    const auto noise = hn::LoadU(df, sigma + i) * draw;
    if constexpr (sizeof(T) == 4) {
      hn::StoreU(hn::LoadU(d, values.data() + i) + noise, d, values.data() + i);
    } else {
      hn::StoreU(hn::LoadU(d, values.data() + i) + hn::PromoteTo(d, noise), d, values.data() + i);
    }
  }
  for (; i < values.size(); ++i) values[i] += sigma[i] * bell_draw(counter + static_cast<uint32_t>(i));
}

// Both tags have as many lanes as a vector of f64.
using Wide = hn::ScalableTag<double>;
using Narrow = hn::Rebind<float, Wide>;

HWY_INLINE auto load_wide(const double* values) { return hn::LoadU(Wide(), values); }
HWY_INLINE auto load_wide(const float* values) { return hn::PromoteTo(Wide(), hn::LoadU(Narrow(), values)); }
HWY_INLINE void store_wide(hn::Vec<Wide> vector, double* values) { hn::StoreU(vector, Wide(), values); }
HWY_INLINE void store_wide(hn::Vec<Wide> vector, float* values) {
  hn::StoreU(hn::DemoteTo(Narrow(), vector), Narrow(), values);
}

// results = values + sign * exact
template <typename In, typename Out>
void add_exact(const In* values, double sign, std::span<const double> exact, Out* results) {
  // Highway's portable targets clamp an infinity when they narrow it.
  constexpr bool kHasVectors = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
  size_t i = 0;
  for (; kHasVectors && i + hn::Lanes(Wide()) <= exact.size(); i += hn::Lanes(Wide())) {
    store_wide(load_wide(values + i) + hn::Set(Wide(), sign) * load_wide(exact.data() + i), results + i);
  }
  for (; i < exact.size(); ++i) results[i] = static_cast<Out>(values[i] + sign * exact[i]);
}

template <typename T>
void add_squares(const T* copy, std::span<const double> exact, double* sums) {
  const hn::ScalableTag<double> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= exact.size(); i += hn::Lanes(d)) {
    const auto deviation = load_wide(exact.data() + i) - load_wide(copy + i);
    hn::StoreU(hn::LoadU(d, sums + i) + deviation * deviation, d, sums + i);
  }
  for (; i < exact.size(); ++i) sums[i] += (exact[i] - copy[i]) * (exact[i] - copy[i]);
}

void take_roots(std::span<double> values, std::span<const double> exact, const VarianceFloors& floors) {
  constexpr double kInfinite = std::numeric_limits<double>::infinity();
  const Wide d;
  const auto infinity = hn::Set(d, kInfinite);
  const auto min_normal = hn::Set(d, floors.grid.min_normal());
  const auto flushed_below = floors.grid.flushes_subnormals ? min_normal : hn::Zero(d);
  const auto step_of_one = hn::Set(d, std::ldexp(1, -floors.grid.fraction_bits));
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    const auto size = hn::Abs(hn::LoadU(d, &exact[i]));
    const auto step = hn::Max(hn::And(size, infinity), min_normal) * step_of_one;
    const auto rounding =
        hn::Max(step * step * hn::Set(d, 1.0 / 12), hn::IfThenElseZero(size < flushed_below, size * size));
    const auto least = hn::Max(rounding, hn::Min(hn::Set(d, floors.of_row), hn::LoadU(d, floors.of_columns + i)));
    const auto own = hn::LoadU(d, &values[i]);
    const auto variance = hn::IfThenElse(own < least, least, own);
    const auto is_finite = hn::And(variance < infinity, size < infinity);
    hn::StoreU(hn::IfThenElse(is_finite, hn::Sqrt(variance), infinity), d, &values[i]);
  }
  for (; i < values.size(); ++i) {
    const double variance = std::max(values[i], floors.at(i, exact[i]));
    values[i] = std::isfinite(variance) && std::isfinite(exact[i]) ? std::sqrt(variance) : kInfinite;
  }
}

void jitter_either(const Array& values, const Grid& grid, Seed seed, Array& result) {
  if (values.element() == Element::f32) {
    jitter_values(values.values<float>(), Jitter<float>(grid, seed), result.writable<float>().data());
  } else {
    jitter_values(values.values<double>(), Jitter<double>(grid, seed), result.writable<double>().data());
  }
}

void add_noise_to_either(Array& values, const float* sigma, uint32_t counter) {
  if (values.element() == Element::f32) {
    add_bell_draws(values.writable<float>(), sigma, counter);
  } else {
    add_bell_draws(values.writable<double>(), sigma, counter);
  }
}

void add_squares_of_either(const Array& copy, int64_t first, std::span<const double> exact, double* sums) {
  if (copy.element() == Element::f32) {
    add_squares(copy.values<float>().data() + first, exact, sums);
  } else {
    add_squares(copy.values<double>().data() + first, exact, sums);
  }
}

void deviations_of_either(const Array& copy, std::span<const double> exact, float* deviations) {
  if (copy.element() == Element::f32) return add_exact(copy.values<float>().data(), -1, exact, deviations);
  add_exact(copy.values<double>().data(), -1, exact, deviations);
}

void deviate_either(const float* deviations, std::span<const double> exact, Array& copy) {
  if (copy.element() == Element::f32) return add_exact(deviations, 1, exact, copy.writable<float>().data());
  add_exact(deviations, 1, exact, copy.writable<double>().data());
}

void add_scores(std::span<float> values, const ScaledScores terms) {
  const hn::ScalableTag<float> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    const auto error = hn::LoadU(d, terms.sigma + i) * hn::LoadU(d, terms.score + i) * hn::LoadU(d, terms.sign + i);
    hn::StoreU(hn::LoadU(d, values.data() + i) + (error + hn::LoadU(d, terms.offset + i)), d, values.data() + i);
  }
  for (; i < values.size(); ++i) values[i] += terms.sigma[i] * terms.score[i] * terms.sign[i] + terms.offset[i];
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(jitter_either);
HWY_EXPORT(add_noise_to_either);
HWY_EXPORT(add_squares_of_either);
HWY_EXPORT(deviations_of_either);
HWY_EXPORT(deviate_either);
HWY_EXPORT(add_scores);
HWY_EXPORT(take_roots);

void jitter_array(const Array& values, const Grid& grid, Seed seed, Array& result) {
  HWY_DYNAMIC_DISPATCH(jitter_either)(values, grid, seed, result);
}

void add_noise(Array& values, std::span<const float> sigma, Seed seed) {
  HWY_DYNAMIC_DISPATCH(add_noise_to_either)(values, sigma.data(), static_cast<uint32_t>(seed.bits()));
}

void add_squared_deviations(const Array& copy, int64_t first, std::span<const double> exact, std::span<double> sums) {
  HWY_DYNAMIC_DISPATCH(add_squares_of_either)(copy, first, exact, sums.data());
}

void variances_to_sigmas(std::span<double> values, std::span<const double> exact, const VarianceFloors& floors) {
  HWY_DYNAMIC_DISPATCH(take_roots)(values, exact, floors);
}

void find_deviations(const Array& copy, std::span<const double> exact, std::span<float> deviations) {
  HWY_DYNAMIC_DISPATCH(deviations_of_either)(copy, exact, deviations.data());
}

Array with_deviations(const Array& exact, std::span<const float> deviations, Element element) {
  Array copy(element, exact.declared(), exact.shape());
  HWY_DYNAMIC_DISPATCH(deviate_either)(deviations.data(), exact.values<double>(), copy);
  return copy;
}

void add_scaled_scores(std::span<float> values, const ScaledScores& terms) {
  HWY_DYNAMIC_DISPATCH(add_scores)(values, terms);
}

}  // namespace ulpscope
#endif
