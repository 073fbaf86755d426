// NVIDIA's rules for narrow_rules_inl.h.
#if defined(ULPSCOPE_NUMERIC_MMA_NARROW_NVIDIA_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_MMA_NARROW_NVIDIA_INL_H
#undef ULPSCOPE_NUMERIC_MMA_NARROW_NVIDIA_INL_H
#else
#define ULPSCOPE_NUMERIC_MMA_NARROW_NVIDIA_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "numeric/mma/block_rules.h"
#include "numeric/mma/narrow_lanes_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE::narrow {

// With kShort, terms and f32 results keep fewer bits than f32 has.
template <int kCount, bool kHalf, bool kShort = false>
class Aligned {
 public:
  static constexpr int kLength = kCount;

  explicit Aligned(const Datapath& path)
      : kept_bits_(path.kept_bits),
        floor_(kHalf ? path.floor_f16 : -kSumRange),
        result_mask_(-1 << std::max(0, kFraction - path.kept_bits)) {}

  template <typename Operands>
  HWY_INLINE void step(const Operands& block, Floats* sums) {
    Words weights[kVectors];
    Floats scales[kVectors];
    Words totals[kVectors];
    block.template largest_weights<kCount>(floor_, weights);
    ULPSCOPE_FOR_VECTORS(v) {
      Words own = bits_of(leading_power(sums[v]));
      if (kHalf) own = hn::IfThenElseZero(own > words(0), hn::Max(own, power_bits(-14)));
      scales[v] = to_units(hn::Max(weights[v], own), kept_bits_);
    }
    block.template chopped_sums<kRun>(scales, totals);
    watch(totals);
    ULPSCOPE_FOR_VECTORS(v) totals[v] = totals[v] + truncate(sums[v] * scales[v]);
    if constexpr (kCount > kRun) {
      Words rest[kVectors];
      block.from(kRun).template chopped_sums<kRun>(scales, rest);
      watch(rest);
      ULPSCOPE_FOR_VECTORS(v) totals[v] = totals[v] + rest[v];
    }
    round(totals, scales, sums);
  }

  // Adds and takes away a number whose last place is the step of the f16 grid at `size`, which has the exponent of x. A
  // zero comes out as +0.
  HWY_INLINE Floats nearest_f16(Floats x, Floats size) {
    const Floats power = from_bits(hn::Max(bits_of(leading_power(size)), power_bits(-14)));
    const Floats factor = floats(0x1.8p13F);
    largest_power_ = hn::Max(largest_power_, power);
    return hn::NegMulAdd(power, factor, hn::MulAdd(power, factor, x));
  }

  bool held() const {
    // c is below 2^26 units, and only a value in the top binade of f16 or beyond can overflow it.
    const Words limit = words((INT32_MAX - (1 << 26)) / (kCount / kRun));
    return hn::AllTrue(WordTag(), largest_run_ < limit) && hn::AllTrue(FloatTag(), largest_power_ < floats(0x1p15F));
  }

 private:
  // A product is below 2^27 units, so this many cannot overflow a word; with more, or with c, they may.
  static constexpr int kRun = std::min(kCount, 16);

  HWY_INLINE void watch(const Words* runs) {
    if constexpr (kRun == 16 && !kShort) ULPSCOPE_FOR_VECTORS(v) largest_run_ = hn::Max(largest_run_, hn::Abs(runs[v]));
  }

  // Each step is done for all vectors before the next, to hide the latency of this chain of dependent steps.
  HWY_INLINE void round(const Words* totals, const Floats* scales, Floats* sums) {
    Floats cut[kVectors];
    ULPSCOPE_FOR_VECTORS(v) cut[v] = kShort ? hn::ConvertTo(FloatTag(), totals[v]) : chopped_to_f32(totals[v]);
    if constexpr (kShort && !kHalf) ULPSCOPE_FOR_VECTORS(v) cut[v] = hn::And(cut[v], from_bits(words(result_mask_)));
    ULPSCOPE_FOR_VECTORS(v) sums[v] = cut[v] * to_units(bits_of(scales[v]), 0);
    if constexpr (kHalf) {
      // A total that f32 cannot hold is rounded to odd, so that rounding it again to f16 gives the correctly rounded
      // result.
      Words odd[kVectors];
      ULPSCOPE_FOR_VECTORS(v) {
        odd[v] = bits_of(sums[v]);
        if (!kShort) odd[v] = hn::IfThenElse(truncate(cut[v]) != totals[v], hn::Or(odd[v], words(1)), odd[v]);
      }
      ULPSCOPE_FOR_VECTORS(v) sums[v] = nearest_f16(from_bits(odd[v]), sums[v]);
    }
  }

  int kept_bits_;
  int floor_;
  int32_t result_mask_;
  Words largest_run_ = words(0);
  Floats largest_power_ = floats(0);
};

template <bool kHalf>
class Widened {
 public:
  static constexpr int kLength = 32;

  explicit Widened(const Datapath& path) : f16_path_(path) {}

  template <typename Operands>
  HWY_INLINE void step(const Operands& block, Floats* sums) {
    Floats fresh[kVectors];
    ULPSCOPE_FOR_VECTORS(v) fresh[v] = floats(0);
#pragma GCC unroll 1
    for (int first = 0; first < kLength; first += 16) f16_path_.step(block.from(first), fresh);
    ULPSCOPE_FOR_VECTORS(v) {
      sums[v] = fresh[v] + sums[v];
      // Rounding a sum of two f16 values to f32 first is harmless, since 24 >= 2 * 11 + 2.
      if (kHalf) sums[v] = f16_path_.nearest_f16(sums[v], sums[v]);
    }
  }

  bool held() const { return f16_path_.held(); }

 private:
  Aligned<16, kHalf> f16_path_;
};

// The sum of a group is exact in f32: it has 12 bits from the e2m1 values, and 8 from the scales. Only the five cut
// terms of a block, which have up to 47 bits, are added in f64.
class Grouped {
 public:
  static constexpr int kLength = kMaxBlock;

  explicit Grouped(const Datapath& path) : kept_bits_(path.kept_bits) {}

  HWY_INLINE void step(const StripBlock& block, Floats* sums) const {
    const hn::Half<FloatTag> half;
    Words weights[kVectors];
    Doubles lower[kVectors];
    Doubles upper[kVectors];
    const auto add = [&](int v, Floats term) HWY_ATTR {
      // The scaling takes two steps, since f32 may not hold the whole factor.
      const Floats units = hn::Trunc(term * to_units(weights[v], 0) * from_bits(power_bits(kept_bits_)));
      lower[v] = lower[v] + hn::PromoteTo(DoubleTag(), hn::LowerHalf(half, units));
      upper[v] = upper[v] + hn::PromoteTo(DoubleTag(), hn::UpperHalf(half, units));
    };
    block.largest_weights<kLength>(-kSumRange, weights);
    ULPSCOPE_FOR_VECTORS(v) {
      weights[v] = hn::Max(weights[v], bits_of(leading_power(sums[v])));
      lower[v] = upper[v] = splat(0);
      add(v, sums[v]);
    }
    for (int first = 0; first < kLength; first += kFp4Group) {
      Floats groups[kVectors];
      block.from(first).plain_sums<kFp4Group>(groups);
      ULPSCOPE_FOR_VECTORS(v) add(v, groups[v]);
    }
    const Doubles f32_bits = hn::BitCast(DoubleTag(), hn::Set(hn::RebindToSigned<DoubleTag>(), int64_t{-1} << 29));
    const auto chopped = [&](Doubles x) HWY_ATTR { return hn::DemoteTo(half, hn::And(x, f32_bits)); };
    ULPSCOPE_FOR_VECTORS(v) {
      const Floats total = hn::Combine(FloatTag(), chopped(upper[v]), chopped(lower[v]));
      sums[v] = total * from_bits(power_bits(-kept_bits_)) * from_bits(weights[v]);
    }
  }

  static bool held() { return true; }

 private:
  int kept_bits_;
};

}  // namespace ulpscope::HWY_NAMESPACE::narrow
HWY_AFTER_NAMESPACE();

#endif
