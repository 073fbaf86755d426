// The fastest rules: f32 and 32-bit integer lanes, with no branch on the data. Compiled once for each SIMD target, as
// part of kernels.cpp.
//
// They hold for operands whose exponents lie in a window of 64, which takes in all of f16 and fp8 and the everyday part
// of bf16 and tf32. Every product is then exact in f32, every result is zero or above 2^-100, and an exponent fits a
// byte. What lies outside goes to wide_rules_inl.h.
//
// Each rule has a block length, a `step` that advances four vectors of sums by one block, and `held`, which says
// whether all its steps so far stayed within the range that it computes exactly.
#if defined(ULPSCOPE_NUMERIC_MMA_NARROW_RULES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_MMA_NARROW_RULES_INL_H
#undef ULPSCOPE_NUMERIC_MMA_NARROW_RULES_INL_H
#else
#define ULPSCOPE_NUMERIC_MMA_NARROW_RULES_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "numeric/mma/narrow_amd_inl.h"
#include "numeric/mma/narrow_nvidia_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE::narrow {

// Advances `height` rows of sums, each a strip wide, through a slab. The rows are independent, so the processor
// overlaps their steps. Returns false, with the sums spoilt, if the rule did not hold.
template <typename Rule>
HWY_NOINLINE bool multiply(const Datapath& path, const Strip<float>& a, const Strip<float>& b, int depth, int height,
                           float* tile) {
  Rule rule(path);
  for (int k = 0; k < depth; k += Rule::kLength) {
    StripBlock block = StripBlock{a.values, a.weights, b.values, b.weights}.from(k);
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

using Kernel = decltype(&multiply<Rdna3>);

template <bool kHalf>
Kernel nvidia_kernel(const Datapath& path) {
  if (path.rule == BlockRule::widened) return multiply<Widened<kHalf>>;
  if (path.kept_bits < kFraction) {
    return path.block == 16 ? multiply<Aligned<16, kHalf, true>> : multiply<Aligned<32, kHalf, true>>;
  }
  if (path.block == 4) return multiply<Aligned<4, kHalf>>;
  if (path.block == 8) return multiply<Aligned<8, kHalf>>;
  return path.block == 16 ? multiply<Aligned<16, kHalf>> : multiply<Aligned<32, kHalf>>;
}

// Returns null for the exact rule, which needs more than 32 bits throughout.
inline Kernel kernel_for(const Mma& mma) {
  const Datapath& path = *mma.path;
  if (path.rule == BlockRule::aligned || path.rule == BlockRule::widened) {
    return mma.result == Format::f16 ? nvidia_kernel<true>(path) : nvidia_kernel<false>(path);
  }
  if (path.rule == BlockRule::grouped) return multiply<Grouped>;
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
      outside = hn::Or(outside, is_outside_window(sum));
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
