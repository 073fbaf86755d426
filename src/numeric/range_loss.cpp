#include "numeric/range_loss.h"

#include <algorithm>
#include <limits>

#include "numeric/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/range_loss.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Counts whole vectors from `first` on, and returns where it stopped.
template <typename D, typename T>
HWY_INLINE size_t count_losses(D d, std::span<const T> exact, const T* rounded, size_t first, bool scaled,
                               RangeLoss& loss) {
  const double top = max_finite(loss.format);
  const auto zero = hn::Zero(d);
  const auto finite = hn::Set(d, std::numeric_limits<T>::max());
  const auto normal = hn::Set(d, scaled ? T{0} : static_cast<T>(min_normal(loss.format)));
  const auto tiny = scaled ? finite : normal;
  const auto huge = scaled ? finite : hn::Min(finite, hn::Set(d, static_cast<T>(top + ulp(top, loss.format) / 2)));
  auto largest = zero;
  size_t i = first;
  for (; i + hn::Lanes(d) <= exact.size(); i += hn::Lanes(d)) {
    const auto size = hn::Abs(hn::LoadU(d, exact.data() + i));
    const auto before = hn::IfThenElseZero(size <= finite, size);
    const auto after = hn::Abs(hn::LoadU(d, rounded + i));
    largest = hn::Max(largest, before);
    const auto over = hn::Or(before > huge, hn::AndNot(after <= finite, size <= finite));
    const auto small = hn::And(hn::And(before > zero, before < tiny), before != after);
    if (HWY_LIKELY(hn::AllFalse(d, hn::Or(over, small)))) continue;
    loss.overflow += hn::CountTrue(d, over);
    loss.underflow += hn::CountTrue(d, hn::And(small, after == zero));
    loss.subnormal += hn::CountTrue(d, hn::And(small, hn::And(after > zero, after < normal)));
  }
  loss.largest = std::max<double>(loss.largest, hn::GetLane(hn::MaxOfLanes(d, largest)));
  return i;
}

template <typename T>
RangeLoss measure(std::span<const T> exact, const T* rounded, Format format, bool scaled) {
  RangeLoss loss = {.format = format, .values = std::ssize(exact)};
  const size_t done = count_losses(hn::ScalableTag<T>(), exact, rounded, 0, scaled, loss);
  count_losses(hn::CappedTag<T, 1>(), exact, rounded, done, scaled, loss);
  return loss;
}

RangeLoss measure_f64(std::span<const double> exact, const double* rounded, Format format, bool scaled) {
  return measure(exact, rounded, format, scaled);
}
RangeLoss measure_f32(std::span<const float> exact, const float* rounded, Format format, bool scaled) {
  return measure(exact, rounded, format, scaled);
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(measure_f64);
HWY_EXPORT(measure_f32);

bool RangeLoss::is_notable() const {
  return overflow > 0 || underflow > 0 || (subnormal > 0 && largest < min_normal(format));
}

void RangeLoss::add(const RangeLoss& other) {
  format = other.format;
  values += other.values;
  overflow += other.overflow;
  underflow += other.underflow;
  subnormal += other.subnormal;
  largest = std::max(largest, other.largest);
}

RangeLoss measure_range_loss(std::span<const double> exact, std::span<const double> rounded, Format format,
                             bool scaled) {
  return HWY_DYNAMIC_DISPATCH(measure_f64)(exact, rounded.data(), format, scaled);
}

RangeLoss measure_range_loss(std::span<const float> exact, std::span<const float> rounded, Format format, bool scaled) {
  return HWY_DYNAMIC_DISPATCH(measure_f32)(exact, rounded.data(), format, scaled);
}

}  // namespace ulpscope
#endif
