#include "check/noise_kernels.h"

#include <cstddef>
#include <limits>

#include "check/jitter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "check/noise_kernels.cpp"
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
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    const auto value = hn::LoadU(d, values.data() + i);
    const auto size = hn::Abs(value);
    const auto binade =
        hn::Max(hn::And(size, hn::BitCast(d, hn::Set(du, Jitter<T>::kExponentMask))), hn::Set(d, jitter.lowest_binade));
    const auto reciprocal = hn::BitCast(d, hn::Set(du, Jitter<T>::kTwiceOne) - hn::BitCast(du, binade));
    const auto t = size * reciprocal * hn::Set(d, jitter.frequency) + hn::Set(d, jitter.phase);
    const auto w = t - hn::Round(t);
    auto error = hn::Min(hn::Max(w * hn::Set(d, jitter.amplitude) * binade, hn::Neg(size)), size);
    if (jitter.flush_below > 0) {
      error = hn::IfThenElse(size < hn::Set(d, jitter.flush_below), hn::CopySignToAbs(size, w), error);
    }
    const auto moved = hn::CopySignToAbs(hn::Min(size + error, largest), value);
    hn::StoreU(hn::IfThenElse(size <= largest, moved, value), d, results + i);
  }
  for (; i < values.size(); ++i) results[i] = jitter(values[i]);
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

template <typename T>
void add_squares(const T* copy, std::span<const double> exact, double* sums) {
  const hn::ScalableTag<double> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= exact.size(); i += hn::Lanes(d)) {
    auto deviation = hn::LoadU(d, exact.data() + i);
    if constexpr (sizeof(T) == 4) {
      deviation -= hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, decltype(d)>(), copy + i));
    } else {
      deviation -= hn::LoadU(d, copy + i);
    }
    hn::StoreU(hn::LoadU(d, sums + i) + deviation * deviation, d, sums + i);
  }
  for (; i < exact.size(); ++i) sums[i] += (exact[i] - copy[i]) * (exact[i] - copy[i]);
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

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(jitter_either);
HWY_EXPORT(add_noise_to_either);
HWY_EXPORT(add_squares_of_either);

void jitter_array(const Array& values, const Grid& grid, Seed seed, Array& result) {
  HWY_DYNAMIC_DISPATCH(jitter_either)(values, grid, seed, result);
}

void add_noise(Array& values, std::span<const float> sigma, Seed seed) {
  HWY_DYNAMIC_DISPATCH(add_noise_to_either)(values, sigma.data(), static_cast<uint32_t>(seed.bits()));
}

void add_squared_deviations(const Array& copy, int64_t first, std::span<const double> exact, std::span<double> sums) {
  HWY_DYNAMIC_DISPATCH(add_squares_of_either)(copy, first, exact, sums.data());
}

}  // namespace ulpscope
#endif
