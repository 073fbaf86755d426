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

  HWY_INLINE Floats product(ptrdiff_t k, int v) const {
    return floats(a[k * kStrip]) * hn::Load(FloatTag(), b + k * kStrip + v * kLanes);
  }

  HWY_INLINE Block from(ptrdiff_t k) const {
    return {a + k * kStrip, a_codes + k * kStrip, b + k * kStrip, b_codes + k * kLanes};
  }

  // The sums of the first `kCount` products in the units of `scales`. The conversion to an integer is the cut toward
  // zero. Unrolling further makes g++ 12 reorder the additions and spill their terms.
  template <int kCount>
  HWY_INLINE void chopped_sums(const Floats* scales, Words* sums) const {
    ULPSCOPE_FOR_VECTORS(v) sums[v] = truncate(product(0, v) * scales[v]);
#pragma GCC unroll 3
    for (ptrdiff_t k = 1; k < kCount; ++k) {
      ULPSCOPE_FOR_VECTORS(v) sums[v] = sums[v] + truncate(product(k, v) * scales[v]);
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

  HWY_INLINE void step(const Block& block, Floats* sums) {
    Words weights[kVectors];
    Floats scales[kVectors];
    Words totals[kVectors];
    block.largest_weights<kCount>(floor_, weights);
    ULPSCOPE_FOR_VECTORS(v) {
      Words own = bits_of(leading_power(sums[v]));
      if (kHalf) own = hn::IfThenZeroElse(own == words(0), hn::Max(own, power_bits(-14)));
      scales[v] = to_units(hn::Max(weights[v], own), kept_bits_);
    }
    block.chopped_sums<kRun>(scales, totals);
    watch(totals);
    if constexpr (kCount > kRun) {
      Words rest[kVectors];
      block.from(kRun).chopped_sums<kRun>(scales, rest);
      watch(rest);
      ULPSCOPE_FOR_VECTORS(v) totals[v] = totals[v] + rest[v];
    }
    ULPSCOPE_FOR_VECTORS(v) sums[v] = result(totals[v] + truncate(sums[v] * scales[v]), scales[v]);
  }

  // Adds and takes away a number whose last place is the step of the f16 grid at x. A zero comes out as +0.
  HWY_INLINE Floats nearest_f16(Floats x) {
    const Floats power = hn::Max(leading_power(x), floats(0x1p-14F));
    largest_power_ = hn::Max(largest_power_, power);
    const Floats shifter = power * floats(0x1.8p13F);
    return (x + shifter) - shifter;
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
    if constexpr (kRun == 16) ULPSCOPE_FOR_VECTORS(v) largest_run_ = hn::Max(largest_run_, hn::Abs(runs[v]));
  }

  HWY_INLINE Floats result(Words total, Floats scale) {
    const Words magnitude = hn::Abs(total);
    const Floats unit = to_units(bits_of(scale), 0);
    if constexpr (kHalf) {
      // A total that f32 cannot hold is first rounded to odd, so that the two roundings are as one.
      const Words low = hn::IfThenElseZero(magnitude > words(1 << 24), words(0xFF));
      const Words odd = hn::AndNot(low, hn::Or(total, hn::And(total, low) + low));
      return nearest_f16(hn::ConvertTo(FloatTag(), odd) * unit);
    }
    // The leading bit, moved down by 24, clears the bit that would round up: the conversion then goes toward zero.
    const Floats cut = hn::ConvertTo(FloatTag(), hn::AndNot(hn::ShiftRight<24>(magnitude), magnitude));
    return hn::CopySignToAbs(hn::And(cut, from_bits(words(result_mask_))) * unit, from_bits(total));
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

  HWY_INLINE void step(const Block& block, Floats* sums) {
    Floats fresh[kVectors];
    ULPSCOPE_FOR_VECTORS(v) fresh[v] = floats(0);
#pragma GCC unroll 1
    for (int first = 0; first < kLength; first += 16) f16_path_.step(block.from(first), fresh);
    ULPSCOPE_FOR_VECTORS(v) {
      sums[v] = fresh[v] + sums[v];
      // Rounding a sum of two f16 values to f32 first is harmless, since 24 >= 2 * 11 + 2.
      if (kHalf) sums[v] = f16_path_.nearest_f16(sums[v]);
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

// `units` of one weight as units of a weight that is no smaller, cut downward.
HWY_INLINE Words shifted_down(Words units, Words from, Words to) {
  return units >> hn::Min(hn::ShiftRight<kFraction>(to - from), words(31));
}

// kCount products are cut and summed by themselves; with kTwice, two such runs.
template <int kCount, bool kTwice>
struct Cdna3 {
  static constexpr int kLength = kTwice ? 2 * kCount : kCount;

  explicit Cdna3(const Datapath& /*path*/) {}

  HWY_INLINE static void step(const Block& block, Floats* sums) {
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
  HWY_INLINE static void sum_run(const Block& block, Words* weights, Words* totals) {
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

  HWY_INLINE static void step(const Block& block, Floats* sums) {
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

  HWY_INLINE static void step(const Block& block, Floats* sums) {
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

// Advances `height` rows of sums, each a strip wide, through a slab. The rows are independent, so the processor
// overlaps their steps. Returns false, with the sums spoilt, if the rule did not hold.
template <typename Rule>
HWY_NOINLINE bool multiply(const Datapath& path, const Strip<float>& a, const Strip<float>& b, int depth, int height,
                           float* tile) {
  Rule rule(path);
  for (int k = 0; k < depth; k += Rule::kLength) {
    Block block = Block{a.values, a.weights, b.values, b.weights}.from(k);
    for (float* row = tile; row != tile + height * kStrip; row += kStrip, ++block.a, ++block.a_codes) {
      // Otherwise g++ 12 hoists the address of each load from B out of this loop, onto the stack.
      asm("" : "+r"(block.b), "+r"(block.b_codes));
      Floats sums[kVectors];
      ULPSCOPE_FOR_VECTORS(v) sums[v] = hn::Load(FloatTag(), row + v * kLanes);
      rule.step(block, sums);
      ULPSCOPE_FOR_VECTORS(v) hn::Store(sums[v], FloatTag(), row + v * kLanes);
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
  if (path.rule == BlockRule::cdna3) {
    if (path.block == 16) return multiply<Cdna3<8, true>>;
    return path.block == 8 ? multiply<Cdna3<8, false>> : multiply<Cdna3<4, false>>;
  }
  if (path.rule == BlockRule::rdna3) return multiply<Rdna3>;
  return path.rule == BlockRule::rdna4 ? multiply<Rdna4> : nullptr;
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
