#include "measure/close/screen.h"

#include <algorithm>
#include <cmath>

#include "numeric/rounding.h"
#include "numeric/special_values.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "measure/close/screen.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// `count` must be a multiple of the number of lanes.
template <typename Tag, typename T>
HWY_INLINE bool vectors_pass(Tag d, const CloseScreen<T>& screen, const T* actual, const T* expected, size_t count) {
  const auto rtol = hn::Set(d, screen.rtol);
  const auto atol = hn::Set(d, screen.atol);
  const auto cap = hn::Set(d, screen.cap);
  auto passed = hn::Eq(cap, cap);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto a = hn::LoadU(d, actual + i);
    const auto e = hn::LoadU(d, expected + i);
    const auto distance = hn::Abs(a - e);
    passed = hn::And(passed, hn::Or(a == e, hn::And(distance <= cap, distance <= atol + rtol * hn::Abs(e))));
  }
  return hn::AllTrue(d, passed);
}

template <typename T>
HWY_INLINE bool elements_pass(const CloseScreen<T>& screen, const T* actual, const T* expected, size_t count) {
  const hn::ScalableTag<T> d;
  const size_t whole = count - count % hn::Lanes(d);
  return vectors_pass(d, screen, actual, expected, whole) &&
         vectors_pass(hn::CappedTag<T, 1>(), screen, actual + whole, expected + whole, count - whole);
}

bool floats_pass(const CloseScreen<float>& screen, const float* actual, const float* expected, size_t count) {
  return elements_pass(screen, actual, expected, count);
}

bool doubles_pass(const CloseScreen<double>& screen, const double* actual, const double* expected, size_t count) {
  return elements_pass(screen, actual, expected, count);
}

// Rounds non-negative values to nearest, in a format whose exponent has no upper limit. It adds and subtracts a power
// of two whose ulp in f64 equals the format's ulp at the value, so the hardware does the rounding.
class Rounder {
 public:
  explicit Rounder(Format format)
      : least_(min_normal(format)),
        scale_(format == Format::f64 ? 0 : std::ldexp(1.0, 52 - info(format).fraction_bits)) {}

  template <typename Tag>
  HWY_INLINE hn::Vec<Tag> operator()(Tag d, hn::Vec<Tag> x) const {
    const auto power = hn::Max(hn::And(x, hn::Set(d, kInfinity)), hn::Set(d, least_)) * hn::Set(d, scale_);
    return x + power - power;
  }

 private:
  double least_;
  double scale_;
};

// `count` must be a multiple of the number of lanes.
template <typename Tag>
HWY_INLINE bool tally_vectors(Tag d, const FullTest test, double* actual, double* expected, size_t count,
                              MismatchTally& tally) {
  const Rounder to_scalar(test.scalar_format);
  const Rounder to_format(test.format);
  const auto largest = hn::Set(d, max_finite(test.format));
  auto are_finite = hn::Eq(largest, largest);
  auto counts = hn::Zero(d), absolute = hn::Zero(d), relative = hn::Zero(d);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto a = hn::LoadU(d, actual + i);
    const auto e = hn::LoadU(d, expected + i);
    const auto distance = hn::Abs(a - e);
    const auto error = to_format(d, distance);
    const auto product = to_format(d, to_scalar(d, hn::Abs(hn::Set(d, test.rtol) * e)));
    const auto allowed = to_format(d, product + hn::Set(d, test.atol));
    are_finite = hn::And(are_finite, hn::Or(a == e, hn::And(error <= largest, allowed <= largest)));
    const auto is_close = hn::Or(a == e, error <= allowed);
    const auto own_absolute = hn::IfThenZeroElse(is_close, distance);
    const auto own_relative = hn::IfThenZeroElse(is_close, distance / hn::Abs(e));
    hn::StoreU(own_absolute, d, actual + i);
    hn::StoreU(own_relative, d, expected + i);
    counts += hn::IfThenZeroElse(is_close, hn::Set(d, 1));
    absolute = hn::Max(absolute, own_absolute);
    relative = hn::Max(relative, own_relative);
  }
  tally.count += static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(d, counts)));
  tally.absolute = std::max(tally.absolute, hn::GetLane(hn::MaxOfLanes(d, absolute)));
  tally.relative = std::max(tally.relative, hn::GetLane(hn::MaxOfLanes(d, relative)));
  return hn::AllTrue(d, are_finite);
}

bool tally_doubles(const FullTest& test, double* actual, double* expected, size_t count, MismatchTally& tally) {
  const hn::ScalableTag<double> d;
  const size_t whole = count - count % hn::Lanes(d);
  return tally_vectors(d, test, actual, expected, whole, tally) &&
         (whole == count ||
          tally_vectors(hn::CappedTag<double, 1>(), test, actual + whole, expected + whole, count - whole, tally));
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(floats_pass);
HWY_EXPORT(doubles_pass);
HWY_EXPORT(tally_doubles);

bool all_pass(const CloseScreen<float>& screen, const float* actual, const float* expected, size_t count) {
  return HWY_DYNAMIC_DISPATCH(floats_pass)(screen, actual, expected, count);
}

bool all_pass(const CloseScreen<double>& screen, const double* actual, const double* expected, size_t count) {
  return HWY_DYNAMIC_DISPATCH(doubles_pass)(screen, actual, expected, count);
}

std::optional<MismatchTally> tally_mismatches(const FullTest& test, double* actual, double* expected, size_t count) {
  MismatchTally tally;
  return HWY_DYNAMIC_DISPATCH(tally_doubles)(test, actual, expected, count, tally) ? std::optional(tally)
                                                                                   : std::nullopt;
}

}  // namespace ulpscope
#endif
