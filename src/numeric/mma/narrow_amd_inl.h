// AMD's rules for narrow_rules_inl.h.
#if defined(ULPSCOPE_NUMERIC_MMA_NARROW_AMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_MMA_NARROW_AMD_INL_H
#undef ULPSCOPE_NUMERIC_MMA_NARROW_AMD_INL_H
#else
#define ULPSCOPE_NUMERIC_MMA_NARROW_AMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "numeric/mma/narrow_lanes_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE::narrow {

// Inside the window nothing is subnormal, which leaves plain f32 arithmetic.
template <int kCount>
struct Cdna2 {
  static constexpr int kLength = kCount;

  explicit Cdna2(const Datapath& /*path*/) {}

  HWY_INLINE static void step(const StripBlock& block, Floats* sums) {
    ULPSCOPE_FOR_VECTORS(v) {
      Floats sum = block.product(0, v) + block.product(1, v);
      if (kCount == 4) sum = sum + (block.product(2, v) + block.product(3, v));
      sums[v] = sums[v] + sum;
    }
  }

  static bool held() { return true; }
};

// Converts a count of units of the weight `from` to units of the weight `to`, which is no smaller, rounding down.
HWY_INLINE Words shifted_down(Words units, Words from, Words to) {
  return units >> hn::Min(hn::ShiftRight<kFraction>(to - from), words(31));
}

// CDNA3 cuts and sums a run of kCount products without the accumulator. With kTwice, a block has two such runs.
template <int kCount, bool kTwice>
struct Cdna3 {
  static constexpr int kLength = kTwice ? 2 * kCount : kCount;

  explicit Cdna3(const Datapath& /*path*/) {}

  HWY_INLINE static void step(const StripBlock& block, Floats* sums) {
    Words weights[kVectors];
    Words totals[kVectors];
    sum_run(block, weights, totals);
    if constexpr (kTwice) {
      Words odd_weights[kVectors];
      Words odd_totals[kVectors];
      sum_run(block.from(kCount), odd_weights, odd_totals);
      ULPSCOPE_FOR_VECTORS(v) {
        const Words top = hn::Max(weights[v], odd_weights[v]);
        totals[v] = shifted_down(totals[v], weights[v], top) + shifted_down(odd_totals[v], odd_weights[v], top);
        weights[v] = top;
        sums[v] = hn::IfThenZeroElse(hn::Abs(sums[v]) < from_units(top, 25), sums[v]);
      }
    }
    ULPSCOPE_FOR_VECTORS(v) sums[v] = join(totals[v], weights[v], sums[v]);
  }

  static bool held() { return true; }

 private:
  HWY_INLINE static void sum_run(const StripBlock& block, Words* weights, Words* totals) {
    Floats scales[kVectors];
    block.largest_weights<kCount>(-kSumRange, weights);
    ULPSCOPE_FOR_VECTORS(v) scales[v] = to_units(weights[v], 24);
    block.chopped_sums<kCount>(scales, totals);
  }

  // The sum T has up to 39 bits, so it is held as whole units of 2^(E - 24) and eight bits of fraction.
  HWY_INLINE static Floats join(Words products, Words weight, Floats c) {
    const Words top = hn::Max(weight, bits_of(leading_power(c)));
    const Words whole = shifted_down(products, weight, top) + truncate(hn::Floor(c * to_units(top, 24)));
    const Words excess = hn::ShiftRight<kFraction>(top - weight) - words(8);
    const Words fraction = (products << hn::Max(hn::Neg(excess), words(0))) >> hn::Clamp(excess, words(0), words(31));
    // The cut 31 bits below T's lead takes one bit of the fraction from 2^24 units on, and two from 2^25. A still
    // larger T comes from products whose last place lies above the cut.
    const Words above = hn::ShiftRight<24>(hn::Xor(whole, hn::BroadcastSignBit(whole)));
    const Words kept = hn::AndNot(hn::Or(above, hn::ShiftRight<1>(above)), hn::And(fraction, words(0xFF)));
    // Both parts are exact in f32, so their sum is the one rounding.
    const Floats high = hn::ConvertTo(FloatTag(), hn::AndNot(words(0xFF), whole));
    const Floats low = hn::ConvertTo(FloatTag(), hn::Or(hn::ShiftLeft<8>(hn::And(whole, words(0xFF))), kept));
    return hn::MulAdd(low, floats(0x1p-8F), high) * from_units(top, 24);
  }
};

struct Rdna3 {
  static constexpr int kLength = 2;

  explicit Rdna3(const Datapath& /*path*/) {}

  HWY_INLINE static void step(const StripBlock& block, Floats* sums) {
    Words weights[kVectors];
    block.largest_weights<kLength>(-kSumRange - 2, weights);
    ULPSCOPE_FOR_VECTORS(v) {
      const Floats c = sums[v];
      const Floats p0 = block.product(0, v);
      const Floats p1 = block.product(1, v);
      const Words weight = hn::Max(weights[v] + words(2 << kFraction), bits_of(leading_power(c)));
      const Floats scale = to_units(weight, 26);
      // -n - 1 is the complement of n.
      const auto units = [&](Floats term) HWY_ATTR {
        return hn::Xor(truncate(hn::Abs(term) * scale), hn::BroadcastSignBit(bits_of(hn::Xor(term, c))));
      };
      const Floats total = hn::ConvertTo(FloatTag(), truncate(hn::Abs(c) * scale) + units(p0) + units(p1));
      const Floats result = hn::MulAdd(total, hn::CopySignToAbs(from_units(weight, 26), c), floats(0));
      sums[v] = hn::IfThenZeroElse(hn::Or3(c, p0, p1) == floats(0), result);
    }
  }

  static bool held() { return true; }
};

struct Rdna4 {
  static constexpr int kLength = 4;

  explicit Rdna4(const Datapath& /*path*/) {}

  HWY_INLINE static void step(const StripBlock& block, Floats* sums) {
    Words first[kVectors];
    Words second[kVectors];
    block.largest_weights<2>(-kSumRange - 2, first);
    block.from(2).largest_weights<2>(-kSumRange - 2, second);
    ULPSCOPE_FOR_VECTORS(v) {
      const Words own = bits_of(leading_power(sums[v])) - words(2 << kFraction);
      const Words top = hn::Max(hn::Max(first[v], second[v]), own);
      const auto pair = [&](int k, Words weight) HWY_ATTR {
        const auto units = [&](int i)
                               HWY_ATTR { return truncate(hn::Floor(block.product(i, v) * to_units(weight, 24))); };
        return shifted_down(units(k) + units(k + 1), weight, top);
      };
      const Floats c = sums[v] * to_units(top, 24);
      const Words c_units = truncate(hn::IfThenZeroElse(hn::Abs(c) < floats(1), hn::Floor(c)));
      sums[v] = hn::ConvertTo(FloatTag(), pair(0, first[v]) + pair(2, second[v]) + c_units) * from_units(top, 24);
    }
  }

  static bool held() { return true; }
};

}  // namespace ulpscope::HWY_NAMESPACE::narrow
HWY_AFTER_NAMESPACE();

#endif
