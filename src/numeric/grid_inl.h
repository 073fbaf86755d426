// Rounding in f64 lanes. Compiled once for each SIMD target: include it after <hwy/foreach_target.h>.
#if defined(ULPSCOPE_NUMERIC_GRID_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_GRID_INL_H
#undef ULPSCOPE_NUMERIC_GRID_INL_H
#else
#define ULPSCOPE_NUMERIC_GRID_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>

#include "numeric/format.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using DoubleTag = hn::ScalableTag<double>;
using Doubles = hn::Vec<DoubleTag>;

HWY_INLINE Doubles splat(double value) { return hn::Set(DoubleTag(), value); }

// Returns 2^floor(log2 |x|), which is 0 for zero, and infinity for an infinity or a NaN.
template <typename V>
HWY_INLINE V leading_power(V x) {
  return hn::And(x, hn::Set(hn::DFromV<V>(), std::numeric_limits<hn::TFromV<V>>::infinity()));
}

// Returns the leading power of two, but no less than `least`. It is always finite, so that scaling by it leaves an
// infinity or a NaN as it is.
HWY_INLINE Doubles leading_power(Doubles x, double least) {
  return hn::Min(hn::Max(leading_power(x), splat(least)), splat(0x1p500));
}

// Computes 1 / power for a power of two, by negating the exponent.
HWY_INLINE Doubles reciprocal(Doubles power) {
  const hn::RebindToSigned<DoubleTag> d;
  return hn::BitCast(DoubleTag(), hn::BitCast(d, splat(0x1p1023)) - hn::BitCast(d, power));
}

// These two cut x to a multiple of `step`, a power of two: chop toward zero, and down toward minus infinity.
HWY_INLINE Doubles chop(Doubles x, Doubles step) { return hn::Trunc(x * reciprocal(step)) * step; }
HWY_INLINE Doubles down(Doubles x, Doubles step) { return hn::Floor(x * reciprocal(step)) * step; }

// Replaces x by a zero of the same sign where |x| is smaller than `least`.
template <typename V>
HWY_INLINE V flushed(V x, V least) {
  return hn::IfThenElse(hn::Abs(x) < least, hn::And(x, hn::SignBit(hn::DFromV<V>())), x);
}

// The SIMD twin of add_to_odd in exact_sum.h.
HWY_INLINE Doubles add_to_odd(Doubles x, Doubles y) {
  const hn::RebindToSigned<DoubleTag> d;
  const Doubles sum = x + y;
  const Doubles from_y = sum - x;
  const Doubles lost = (x - (sum - from_y)) + (y - from_y);
  const auto toward_zero = hn::BitCast(d, sum) + hn::BroadcastSignBit(hn::BitCast(d, hn::Xor(sum, lost)));
  return hn::IfThenElse(hn::Abs(lost) > splat(0), hn::BitCast(DoubleTag(), hn::Or(toward_zero, hn::Set(d, 1))), sum);
}

// Rounds f64 lanes to a format that is narrower than f64 and has infinities.
class LaneGrid {
 public:
  explicit LaneGrid(Format format)
      : min_normal_(std::ldexp(1, info(format).min_exponent())),
        ulp_of_one_(std::ldexp(1, -info(format).fraction_bits)),
        to_f64_top_(std::ldexp(1, info(Format::f64).bias - info(format).bias)),
        from_f64_top_(1 / to_f64_top_) {}

  HWY_INLINE Doubles min_normal() const { return splat(min_normal_); }

  // Returns 2 to the power of the exponent with which the format stores x.
  HWY_INLINE Doubles weight(Doubles x) const { return leading_power(x, min_normal_); }

  // Replaces x by infinity where its exponent is too large for the format.
  HWY_INLINE Doubles overflowed(Doubles x) const { return x * splat(to_f64_top_) * splat(from_f64_top_); }

  HWY_INLINE Doubles nearest(Doubles x) const {
    const Doubles step = weight(x) * splat(ulp_of_one_);
    // Highway's scalar Round loses the sign of a zero.
    return overflowed(hn::CopySign(hn::Round(x * reciprocal(step)), x) * step);
  }

 private:
  double min_normal_;
  double ulp_of_one_;
  double to_f64_top_;
  double from_f64_top_;
};

HWY_INLINE Doubles nearest_f32(Doubles x) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // Highway's portable conversion saturates.
  static const LaneGrid kGrid(Format::f32);
  return kGrid.nearest(x);
#else
  return hn::PromoteTo(DoubleTag(), hn::DemoteTo(hn::Rebind<float, DoubleTag>(), x));
#endif
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
