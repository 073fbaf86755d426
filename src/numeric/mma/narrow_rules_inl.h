// The fastest rules: f32 and 32-bit integer lanes, with no branch on the data. Compiled once for each SIMD target, as
// part of kernels.cpp.
//
// They hold for operands whose exponents lie in a window of 64, which takes in all of f16 and fp8 and the everyday part
// of bf16 and tf32. Every product is then exact in f32, every result is zero or above 2^-100, and an exponent fits a
// byte. What lies outside goes to wide_rules_inl.h.
#if defined(ULPSCOPE_NUMERIC_MMA_NARROW_RULES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_MMA_NARROW_RULES_INL_H
#undef ULPSCOPE_NUMERIC_MMA_NARROW_RULES_INL_H
#else
#define ULPSCOPE_NUMERIC_MMA_NARROW_RULES_INL_H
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
// The window for accumulators, as the magnitude of their exponents.
constexpr int kSumRange = 100;

// Unrolled, so that arrays of vectors stay in registers.
#define ULPSCOPE_FOR_VECTORS(v) _Pragma("GCC unroll 4") for (int v = 0; (v) < kVectors; ++(v))

HWY_INLINE Words words(int32_t value) { return hn::Set(WordTag(), value); }
HWY_INLINE Floats floats(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Words bits_of(Floats x) { return hn::BitCast(WordTag(), x); }
HWY_INLINE Floats from_bits(Words x) { return hn::BitCast(FloatTag(), x); }
HWY_INLINE Words power_bits(int exponent) { return words((exponent + kBias) << kFraction); }

// Toward zero. Highway's own conversion spends three more instructions on values that do not fit.
HWY_INLINE Words truncate(Floats x) {
#if HWY_TARGET <= HWY_AVX3
  return {_mm512_cvttps_epi32(x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_cvttps_epi32(x.raw)};
#else
  return hn::ConvertTo(WordTag(), x);
#endif
}

// 2^bits / weight and weight / 2^bits, on the exponent field.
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
struct Block {
  const float* a;
  const float* a_codes;
  const float* b;
  const float* b_codes;

  HWY_INLINE Floats product(int k, int v) const {
    return floats(a[k * kStrip]) * hn::Load(FloatTag(), b + k * kStrip + v * kLanes);
  }

  // The largest weight of `count` products, or 2^floor if that is more, as the bits of an f32.
  HWY_INLINE void largest_weights(int first, int count, int floor, Words* weights) const {
    const ByteTag d;
    Bytes top = hn::Zero(d);
#pragma GCC unroll 16
    for (int k = first; k < first + count; ++k) {
      const Floats codes = hn::Load(FloatTag(), b_codes + k * kLanes);
      top = hn::Max(top, hn::BitCast(d, floats(a_codes[k * kStrip])) + hn::BitCast(d, codes));
    }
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

// Rounds to the f16 grid by adding and taking away a number whose last place is that grid's step.
HWY_INLINE Floats nearest_f16(Floats magnitude) {
  const Floats shifter = hn::Max(leading_power(magnitude), floats(0x1p-14F)) * floats(0x1p13F);
  return (magnitude + shifter) - shifter;
}

// Each rule has a length, a step that advances four vectors of sums by one block, and `held`, which says whether all
// its steps so far were within its means.
template <int kCount, bool kHalf>
class Aligned {
 public:
  static constexpr int kLength = kCount;

  explicit Aligned(const Datapath& path)
      : kept_bits_(path.kept_bits),
        floor_(kHalf ? path.floor_f16 : -kSumRange),
        result_mask_(-1 << std::max(0, kFraction - path.kept_bits)) {}

  HWY_INLINE void step(const Block& block, Floats* sums, int first = 0) {
    Words weights[kVectors];
    Floats scales[kVectors];
    Words totals[kVectors];
    block.largest_weights(first, kCount, floor_, weights);
    ULPSCOPE_FOR_VECTORS(v) {
      Words own = bits_of(leading_power(sums[v]));
      if (kHalf) own = hn::IfThenZeroElse(own == words(0), hn::Max(own, power_bits(-14)));
      scales[v] = to_units(hn::Max(weights[v], own), kept_bits_);
      totals[v] = words(0);
    }
    // The conversion to an integer is the unit's cut toward zero.
#pragma GCC unroll 16
    for (int k = first; k < first + kRun; ++k) {
      ULPSCOPE_FOR_VECTORS(v) totals[v] = totals[v] + truncate(block.product(k, v) * scales[v]);
    }
    watch(totals);
    if constexpr (kCount > kRun) {
      Words rest[kVectors];
      ULPSCOPE_FOR_VECTORS(v) rest[v] = words(0);
#pragma GCC unroll 16
      for (int k = first + kRun; k < first + kCount; ++k) {
        ULPSCOPE_FOR_VECTORS(v) rest[v] = rest[v] + truncate(block.product(k, v) * scales[v]);
      }
      watch(rest);
      ULPSCOPE_FOR_VECTORS(v) totals[v] = totals[v] + rest[v];
    }
    ULPSCOPE_FOR_VECTORS(v) sums[v] = result(totals[v] + truncate(sums[v] * scales[v]), scales[v]);
  }

  // For a sum that was rounded to f16 without a check for overflow.
  HWY_INLINE Floats watched(Floats magnitude) {
    largest_result_ = hn::Max(largest_result_, magnitude);
    return magnitude;
  }

  bool held() const {
    // c is below 2^26 units.
    const Words limit = words((INT32_MAX - (1 << 26)) / (kCount / kRun));
    return hn::AllTrue(WordTag(), largest_run_ < limit) && hn::AllTrue(FloatTag(), largest_result_ < floats(0x1p16F));
  }

 private:
  // A product is below 2^27 units, so this many cannot overflow a word; with more, or with c, they may.
  static constexpr int kRun = std::min(kCount, 16);

  HWY_INLINE void watch(const Words* runs) {
    if constexpr (kRun == 16) ULPSCOPE_FOR_VECTORS(v) largest_run_ = hn::Max(largest_run_, hn::Abs(runs[v]));
  }

  HWY_INLINE Floats result(Words total, Floats scale) {
    const Words magnitude = hn::Abs(total);
    const Floats sign = from_bits(hn::And(total, hn::SignBit(WordTag())));
    const Floats unit = to_units(bits_of(scale), 0);
    // The leading bit, moved down by 24, clears the bit that would round up: the conversion then goes toward zero.
    const Floats cut = hn::ConvertTo(FloatTag(), hn::AndNot(hn::ShiftRight<24>(magnitude), magnitude));
    if constexpr (kHalf) {
      // Rounded to odd first, so that the two roundings are as one.
      const Words sticky = hn::IfThenZeroElse(truncate(cut) == magnitude, words(1));
      return hn::Or(watched(nearest_f16(hn::Or(cut, from_bits(sticky)) * unit)), sign) + floats(0);
    }
    return hn::Or(hn::And(cut, from_bits(words(result_mask_))) * unit, sign);
  }

  int kept_bits_;
  int floor_;
  int32_t result_mask_;
  Words largest_run_ = words(0);
  Floats largest_result_ = floats(0);
};

template <bool kHalf>
class Widened {
 public:
  static constexpr int kLength = 32;

  explicit Widened(const Datapath& path) : f16_path_(path) {}

  HWY_INLINE void step(const Block& block, Floats* sums) {
    Floats fresh[kVectors];
    ULPSCOPE_FOR_VECTORS(v) fresh[v] = floats(0);
#pragma GCC unroll 1
    for (int first = 0; first < kLength; first += 16) f16_path_.step(block, fresh, first);
    ULPSCOPE_FOR_VECTORS(v) {
      sums[v] = fresh[v] + sums[v];
      // Rounding a sum of two f16 values to f32 first is harmless, since 24 >= 2 * 11 + 2.
      if (kHalf) sums[v] = hn::CopySignToAbs(f16_path_.watched(nearest_f16(hn::Abs(sums[v]))), sums[v]);
    }
  }

  bool held() const { return f16_path_.held(); }

 private:
  Aligned<16, kHalf> f16_path_;
};

// Inside the window nothing is subnormal, which leaves plain f32 arithmetic.
template <int kCount>
struct Cdna2 {
  static constexpr int kLength = kCount;

  explicit Cdna2(const Datapath& /*path*/) {}

  HWY_INLINE static void step(const Block& block, Floats* sums) {
    ULPSCOPE_FOR_VECTORS(v) {
      Floats sum = block.product(0, v) + block.product(1, v);
      if (kCount == 4) sum = sum + (block.product(2, v) + block.product(3, v));
      sums[v] = sums[v] + sum;
    }
  }

  static bool held() { return true; }
};

struct Rdna3 {
  static constexpr int kLength = 2;

  explicit Rdna3(const Datapath& /*path*/) {}

  HWY_INLINE static void step(const Block& block, Floats* sums) {
    Words weights[kVectors];
    block.largest_weights(0, kLength, -kSumRange - 2, weights);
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

// Advances `height` rows of sums, each a strip wide, through a slab. The rows are independent, so the processor
// overlaps their steps. Returns false, with the sums spoilt, if the rule did not hold.
template <typename Rule>
HWY_NOINLINE bool multiply(const Datapath& path, const Strip<float>& a, const Strip<float>& b, int depth, int height,
                           float* HWY_RESTRICT tile) {
  Rule rule(path);
  for (int k = 0; k < depth; k += Rule::kLength) {
    for (int i = 0; i < height; ++i) {
      Floats sums[kVectors];
      ULPSCOPE_FOR_VECTORS(v) sums[v] = hn::Load(FloatTag(), tile + i * kStrip + v * kLanes);
      rule.step({a.values + k * kStrip + i, a.weights + k * kStrip + i, b.values + k * kStrip, b.weights + k * kLanes},
                sums);
      ULPSCOPE_FOR_VECTORS(v) hn::Store(sums[v], FloatTag(), tile + i * kStrip + v * kLanes);
    }
  }
  return rule.held();
}

#undef ULPSCOPE_FOR_VECTORS

using Kernel = decltype(&multiply<Rdna3>);

template <bool kHalf>
Kernel nvidia_kernel(const Datapath& path) {
  if (path.rule == BlockRule::widened) return multiply<Widened<kHalf>>;
  if (path.block == 4) return multiply<Aligned<4, kHalf>>;
  if (path.block == 8) return multiply<Aligned<8, kHalf>>;
  return path.block == 16 ? multiply<Aligned<16, kHalf>> : multiply<Aligned<32, kHalf>>;
}

// Null for a rule that needs more than 32 bits.
inline Kernel kernel_for(const Mma& mma) {
  const Datapath& path = *mma.path;
  if (path.rule == BlockRule::aligned || path.rule == BlockRule::widened) {
    return mma.result == Format::f16 ? nvidia_kernel<true>(path) : nvidia_kernel<false>(path);
  }
  if (path.rule == BlockRule::cdna2) return path.block == 2 ? multiply<Cdna2<2>> : multiply<Cdna2<4>>;
  return path.rule == BlockRule::rdna3 ? multiply<Rdna3> : nullptr;
}

// Runs a kernel on a copy of the sums, and keeps the copy if all went well.
HWY_NOINLINE bool try_tile(Kernel kernel, const Datapath& path, const Strip<float>& a, const Strip<float>& b, int depth,
                           int height, float* sums, int64_t stride) {
  const FloatTag d;
  HWY_ALIGN float tile[kStrip * kStrip];
  auto outside = hn::FirstN(WordTag(), 0);
  for (int i = 0; i < height; ++i) {
    for (int j = 0; j < kStrip; j += kLanes) {
      const Floats sum = hn::Load(d, sums + i * stride + j);
      const Words size = bits_of(hn::Abs(sum));
      const auto too_low = hn::And(size > words(0), size < power_bits(-kSumRange));
      outside = hn::Or(outside, hn::Or(too_low, size > power_bits(kSumRange)));
      hn::Store(sum, d, tile + i * kStrip + j);
    }
  }
  if (!hn::AllFalse(WordTag(), outside) || !kernel(path, a, b, depth, height, tile)) return false;
  for (int i = 0; i < height; ++i) hwy::CopyBytes<kStrip * sizeof(float)>(tile + i * kStrip, sums + i * stride);
  return true;
}

}  // namespace ulpscope::HWY_NAMESPACE::narrow
HWY_AFTER_NAMESPACE();

#endif
