// The building blocks of narrow_rules_inl.h: exponents as bytes, and products as whole units of a power of two.
#if defined(ULPSCOPE_NUMERIC_MMA_NARROW_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_MMA_NARROW_LANES_INL_H
#undef ULPSCOPE_NUMERIC_MMA_NARROW_LANES_INL_H
#else
#define ULPSCOPE_NUMERIC_MMA_NARROW_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "numeric/mma/strips_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE::narrow {

using ByteTag = hn::Repartition<uint8_t, FloatTag>;
using Bytes = hn::Vec<ByteTag>;

constexpr int kFraction = info(Format::f32).fraction_bits;
constexpr int kBias = info(Format::f32).bias;
// An operand's exponent has a code from 64 to 127, and a zero the code 0. The sum of two codes therefore reaches 128
// just if the product is not zero.
constexpr int kLowestExponent = -36;
constexpr int kLowestCode = 64;
constexpr int kCodeOffset = kLowestCode - kLowestExponent;
// The narrow rules take accumulators that are zero or from 2^-kSumRange to 2^kSumRange in magnitude.
constexpr int kSumRange = 100;

// The loop is unrolled, so that arrays of vectors stay in registers.
#define ULPSCOPE_FOR_VECTORS(v) _Pragma("GCC unroll 4") for (int v = 0; (v) < kVectors; ++(v))

HWY_INLINE Words words(int32_t value) { return hn::Set(WordTag(), value); }
HWY_INLINE Floats floats(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Words bits_of(Floats x) { return hn::BitCast(WordTag(), x); }
HWY_INLINE Floats from_bits(Words x) { return hn::BitCast(FloatTag(), x); }
HWY_INLINE Words power_bits(int exponent) { return words((exponent + kBias) << kFraction); }

HWY_INLINE auto is_outside_window(Floats sum) {
  const Words size = bits_of(hn::Abs(sum));
  return hn::Or(hn::And(size > words(0), size < power_bits(-kSumRange)), size > power_bits(kSumRange));
}

// Converts to integers, rounding toward zero. Highway's own conversion spends three more instructions on values that do
// not fit.
HWY_INLINE Words truncate(Floats x) {
#if HWY_TARGET <= HWY_AVX3
  return {_mm512_cvttps_epi32(x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_cvttps_epi32(x.raw)};
#else
  return hn::ConvertTo(WordTag(), x);
#endif
}

// Converts to f32, rounding toward zero.
HWY_INLINE Floats chopped_to_f32(Words x) {
#if HWY_TARGET <= HWY_AVX3
  // This uses the masked form, since g++ 12 takes the plain form's placeholder for an uninitialised value.
  return {_mm512_maskz_cvt_roundepi32_ps(static_cast<__mmask16>(-1), x.raw, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC)};
#else
  // The leading bit, moved down by 24, clears the bit that would round up.
  const Words magnitude = hn::Abs(x);
  const Floats cut = hn::ConvertTo(FloatTag(), hn::AndNot(hn::ShiftRight<24>(magnitude), magnitude));
  return hn::CopySignToAbs(cut, from_bits(x));
#endif
}

// Keeps a running sum as it is written. g++ 12 would reorder an unrolled chain of additions, and spill its terms.
HWY_INLINE Words settled(Words sum) {
#if HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(sum.raw));
#endif
  return sum;
}

// These two compute 2^bits / weight and weight / 2^bits, by arithmetic on the exponent field.
HWY_INLINE Floats to_units(Words weight, int bits) {
  return from_bits(words(static_cast<int32_t>(static_cast<uint32_t>(2 * kBias + bits) << kFraction)) - weight);
}
HWY_INLINE Floats from_units(Words weight, int bits) { return from_bits(weight - words(bits << kFraction)); }

// Replaces the weights by codes, and says whether all operands are inside the window. For rows of A each code fills
// its word. For columns of B, byte v of word j has the code of lane j of vector v, in the first quarter of the row.
HWY_NOINLINE bool encode_weights(Strip<float>& strip, int depth, bool is_rows) {
  const FloatTag d;
  auto outside = hn::FirstN(WordTag(), 0);
  for (int k = 0; k < depth; ++k) {
    Words packed = words(0);
    ULPSCOPE_FOR_VECTORS(v) {
      const int i = k * kStrip + v * kLanes;
      const Words weight = bits_of(hn::Load(d, strip.weights + i));
      const Words code = hn::ShiftRight<kFraction>(weight) + words(kCodeOffset - kBias);
      const auto too_low = hn::And(weight > words(0), code < words(kLowestCode));
      // A NaN scale leaves no trace in the weight of a zero.
      const auto nan = hn::RebindMask(WordTag(), hn::IsNaN(hn::Load(d, strip.values + i)));
      outside = hn::Or(hn::Or(outside, nan), hn::Or(too_low, code > words(2 * kLowestCode - 1)));
      const Words byte = hn::Max(code, words(0));
      packed = hn::Or(packed, hn::ShiftLeftSame(byte, 8 * v));
      const Words twice = hn::Or(byte, hn::ShiftLeft<8>(byte));
      if (is_rows) hn::Store(from_bits(hn::Or(twice, hn::ShiftLeft<16>(twice))), d, strip.weights + i);
    }
    if (!is_rows) hn::Store(from_bits(packed), d, strip.weights + k * kLanes);
  }
  return hn::AllFalse(WordTag(), outside);
}

// One row of A against a strip of B, from the start of a block.
struct StripBlock {
  const float* a;
  const float* a_codes;
  const float* b;
  const float* b_codes;

  HWY_INLINE Floats row_value(ptrdiff_t k) const { return floats(a[k * kStrip]); }
  HWY_INLINE Floats column_values(ptrdiff_t k, int v) const {
    return hn::Load(FloatTag(), b + k * kStrip + v * kLanes);
  }
  HWY_INLINE Floats product(ptrdiff_t k, int v) const { return row_value(k) * column_values(k, v); }

  HWY_INLINE StripBlock from(ptrdiff_t k) const {
    return {a + k * kStrip, a_codes + k * kStrip, b + k * kStrip, b_codes + k * kLanes};
  }

  // The sums of the first `kCount` products in the units of `scales`. The conversion to an integer is the cut toward
  // zero.
  template <int kCount>
  HWY_INLINE void chopped_sums(const Floats* scales, Words* sums) const {
    ULPSCOPE_FOR_VECTORS(v) sums[v] = truncate(product(0, v) * scales[v]);
#pragma GCC unroll 16
    for (ptrdiff_t k = 1; k < kCount; ++k) {
      ULPSCOPE_FOR_VECTORS(v) sums[v] = settled(sums[v] + truncate(product(k, v) * scales[v]));
    }
  }

  // Sums the first `kCount` products without cutting them. They must lie close enough together for the f32 sum to be
  // exact.
  template <int kCount>
  HWY_INLINE void plain_sums(Floats* sums) const {
    ULPSCOPE_FOR_VECTORS(v) sums[v] = product(0, v);
#pragma GCC unroll 16
    for (ptrdiff_t k = 1; k < kCount; ++k) {
      ULPSCOPE_FOR_VECTORS(v) sums[v] = hn::MulAdd(row_value(k), column_values(k, v), sums[v]);
    }
  }

  // The largest weight of the first `kCount` products, or 2^floor if that is more, as the bits of an f32.
  template <int kCount>
  HWY_INLINE void largest_weights(int floor, Words* weights) const {
    const ByteTag d;
    const auto codes = [&](ptrdiff_t k) HWY_ATTR {
      return hn::BitCast(d, floats(a_codes[k * kStrip])) + hn::BitCast(d, hn::Load(FloatTag(), b_codes + k * kLanes));
    };
    Bytes top = hn::Max(codes(0), codes(1));
#pragma GCC unroll 16
    for (ptrdiff_t k = 2; k < kCount; k += 2) top = hn::Max(top, hn::Max(codes(k), codes(k + 1)));
    const hn::RebindToSigned<ByteTag> ds;
    const auto any_product = hn::RebindMask(d, hn::BitCast(ds, top) < hn::Zero(ds));
    const Bytes fields = hn::IfThenElseZero(any_product, top - hn::Set(d, 2 * kCodeOffset - kBias));
    const Words packed = hn::BitCast(WordTag(), hn::Max(fields, hn::Set(d, static_cast<uint8_t>(floor + kBias))));
    const Words field = words(0xFF << kFraction);
    weights[0] = hn::And(hn::ShiftLeft<kFraction>(packed), field);
    weights[1] = hn::And(hn::ShiftLeft<kFraction - 8>(packed), field);
    weights[2] = hn::And(hn::ShiftLeft<kFraction - 16>(packed), field);
    weights[3] = hn::And(hn::ShiftRight<24 - kFraction>(packed), field);
  }
};

}  // namespace ulpscope::HWY_NAMESPACE::narrow
HWY_AFTER_NAMESPACE();

#endif
