// The rules of block_rules.cpp in f64 lanes, for operands of any size, infinities and NaNs included. Compiled once for
// each SIMD target, as part of kernels.cpp. Exponents appear as weights, so their sums are products here.
#if defined(ULPSCOPE_NUMERIC_MMA_WIDE_RULES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_MMA_WIDE_RULES_INL_H
#undef ULPSCOPE_NUMERIC_MMA_WIDE_RULES_INL_H
#else
#define ULPSCOPE_NUMERIC_MMA_WIDE_RULES_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "numeric/exact_sum.h"
#include "numeric/grid_inl.h"
#include "numeric/mma/block_rules.h"
#include "numeric/mma/model.h"
#include "numeric/mma/strips_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE::wide {

constexpr int kDoubleLanes = hn::MaxLanes(DoubleTag());
// The weight of a term that does not count: below that of any product.
constexpr double kNoWeight = 0x1p-600;

// One row of A against one vector of columns of B, from the start of a block.
struct StripBlock {
  const double* a_values;
  const double* a_weights;
  const double* b_values;
  const double* b_weights;

  HWY_INLINE Doubles a(ptrdiff_t k) const { return splat(a_values[k * kStrip]); }
  HWY_INLINE Doubles b(ptrdiff_t k) const { return hn::Load(DoubleTag(), b_values + k * kStrip); }
  HWY_INLINE Doubles product(ptrdiff_t k) const { return a(k) * b(k); }
  HWY_INLINE Doubles weight(ptrdiff_t k) const {
    return splat(a_weights[k * kStrip]) * hn::Load(DoubleTag(), b_weights + k * kStrip);
  }

  // `count` must be even, here and in plain_sum.
  HWY_INLINE Doubles largest_weight(int first, int count) const {
    Doubles top = splat(kNoWeight);
    for (int k = first; k < first + count; k += 2) top = hn::Max(top, hn::Max(weight(k), weight(k + 1)));
    return top;
  }

  // The sum is exact only if the products lie close enough together. A sum of zero is +0.
  HWY_INLINE Doubles plain_sum(int first, int count) const {
    Doubles sum = hn::MulAdd(a(first + 1), b(first + 1), hn::MulAdd(a(first), b(first), splat(0)));
    for (int k = first + 2; k < first + count; k += 2) sum = sum + hn::MulAdd(a(k), b(k), product(k + 1));
    return sum;
  }
};

// The parameters of an Mma, in the form in which the wide rules use them.
struct RuleConstants {
  explicit RuleConstants(const Mma& mma)
      : length(mma.path->block),
        half(mma.result == Format::f16),
        fp8(bytes_of(mma.a) == 1),
        result(mma.result),
        floor(std::ldexp(1, half ? mma.path->floor_f16 : mma.path->floor_f32)),
        unit(std::ldexp(1, -mma.path->kept_bits)),
        result_unit(std::max(unit, 0x1p-23)) {}

  HWY_INLINE Doubles nearest(Doubles x) const { return half ? result.nearest(x) : nearest_f32(x); }

  int length;
  bool half;
  bool fp8;
  LaneGrid result;
  // For NVIDIA's rules, `floor` is the least weight of a block. `unit` and `result_unit` are the last kept place of a
  // term and of an f32 result whose weight is 1.
  double floor;
  double unit;
  double result_unit;
};

// NVIDIA

template <int kGroup>
HWY_INLINE Doubles fuse(const RuleConstants& rule, const StripBlock& block, int first, int count, Doubles c) {
  const Doubles own = hn::IfThenZeroElse(c == splat(0), rule.result.weight(c));
  const Doubles step = hn::Max(block.largest_weight(first, count), hn::Max(own, splat(rule.floor))) * splat(rule.unit);
  const Doubles scale = reciprocal(step);
  const auto units = [&](int k) HWY_ATTR {
    return hn::Trunc((kGroup == 1 ? block.product(k) : block.plain_sum(k, kGroup)) * scale);
  };
  Doubles total = hn::Trunc(c * scale);
  for (int k = first; k < first + count; k += 2 * kGroup) total = total + (units(k) + units(k + kGroup));
  const Doubles sum = total * step;
  if (rule.half) return rule.result.nearest(sum) + splat(0);
  return rule.result.overflowed(chop(sum, rule.result.weight(sum) * splat(rule.result_unit))) + splat(0);
}

HWY_INLINE Doubles aligned(const RuleConstants& rule, const StripBlock& block, Doubles c) {
  return fuse<1>(rule, block, 0, rule.length, c);
}

HWY_INLINE Doubles widened(const RuleConstants& rule, const StripBlock& block, Doubles c) {
  Doubles sum = splat(0);
  for (int first = 0; first < rule.length; first += 16) sum = fuse<1>(rule, block, first, 16, sum);
  return rule.nearest(sum + c);
}

HWY_INLINE Doubles grouped(const RuleConstants& rule, const StripBlock& block, Doubles c) {
  return fuse<kFp4Group>(rule, block, 0, rule.length, c);
}

// AMD CDNA

// For the exact rule, the first weight of each block becomes a bound on the ratio of its largest operand to the last
// place of its smallest, times the root of the length. If two of these multiply to 2^53 at most, f64 holds each sum.
HWY_NOINLINE void measure_spans(Strip<double>& strip, Format format, int length, int depth) {
  const DoubleTag d;
  const Doubles factor = splat(std::ldexp(std::sqrt(length), info(format).fraction_bits + 1));
  for (int first = 0; first < depth; first += length) {
    for (int j = 0; j < kStrip; j += kDoubleLanes) {
      Doubles largest = splat(0);
      Doubles smallest = splat(0x1p500);
      for (int k = first; k < first + length; ++k) {
        const Doubles weight = hn::Load(d, strip.weights + k * kStrip + j);
        largest = hn::Max(largest, weight);
        smallest = hn::IfThenElse(weight == splat(0), smallest, hn::Min(smallest, weight));
      }
      hn::Store(largest * reciprocal(smallest) * factor, d, strip.weights + first * kStrip + j);
    }
  }
}

HWY_NOINLINE void sum_by_lanes(const double* a, const double* b, int length, double* sums) {
  for (int lane = 0; lane < kDoubleLanes; ++lane) {
    std::array<double, kMaxBlock + 1> terms;
    for (int k = 0; k < length; ++k) terms[k] = a[k * kStrip] * b[k * kStrip + lane];
    terms[length] = sums[lane];
    sums[lane] = sum_to_odd(std::span(terms).first(length + 1));
  }
}

// `kLength` is 0, or else the rule's length.
template <int kLength>
HWY_INLINE Doubles exact(const RuleConstants& rule, const StripBlock& block, Doubles c) {
  const DoubleTag d;
  const Doubles sum = block.plain_sum(0, kLength != 0 ? kLength : rule.length);
  const auto too_wide = block.weight(0) > splat(0x1p53);
  // Nearly always f64 holds the total too. Taking the larger term from it is exact, and would show a loss.
  const Doubles total = sum + c;
  const auto inexact = hn::Or(total - sum != c, total - c != sum);
  if (HWY_LIKELY(hn::AllFalse(d, hn::Or(too_wide, inexact)))) return rule.nearest(total);
  if (hn::AllFalse(d, hn::And(too_wide, hn::IsFinite(sum)))) return rule.nearest(add_to_odd(sum, c));
  HWY_ALIGN double sums[kDoubleLanes];
  hn::Store(c, d, sums);
  sum_by_lanes(block.a_values, block.b_values, rule.length, sums);
  return rule.nearest(hn::Load(d, sums));
}

HWY_INLINE Doubles cdna2(const RuleConstants& rule, const StripBlock& block, Doubles c) {
  const Doubles least = rule.result.min_normal();
  const auto rounded = [&](Doubles x) HWY_ATTR { return flushed(nearest_f32(x), least); };
  const auto pair = [&](int k) HWY_ATTR { return rounded(rounded(block.product(k)) + rounded(block.product(k + 1))); };
  const Doubles sum = rule.length == 4 ? rounded(pair(0) + pair(2)) : pair(0);
  return rounded(hn::IfThenZeroElse(hn::And(hn::Abs(c) < least, c != splat(0)), c) + sum);
}

HWY_INLINE Doubles cdna3_products(const RuleConstants& rule, const StripBlock& block, int first, int count,
                                  Doubles top) {
  const Doubles step = top * splat(0x1p-24);
  const Doubles scale = reciprocal(step);
  Doubles total = splat(0);
  for (int k = first; k < first + count; ++k)
    total = total + hn::Trunc(rule.result.overflowed(block.product(k)) * scale);
  return total * step;
}

HWY_INLINE Doubles cdna3(const RuleConstants& rule, const StripBlock& block, Doubles c) {
  const int count = std::min(rule.length, 8);
  Doubles top = block.largest_weight(0, count);
  Doubles sum = cdna3_products(rule, block, 0, count, top);
  const Doubles own = rule.result.weight(c);
  if (rule.fp8) {
    const Doubles odd_top = block.largest_weight(count, count);
    const Doubles odd = cdna3_products(rule, block, count, count, odd_top);
    top = hn::Max(top, odd_top);
    sum = down(sum, top * splat(0x1p-24)) + down(odd, top * splat(0x1p-24));
    c = hn::IfThenZeroElse(own < top * splat(0x1p-25), c);
  }
  top = hn::Max(top, own);
  const Doubles total = down(sum, top * splat(0x1p-32)) + down(c, top * splat(0x1p-24));
  return nearest_f32(down(total, rule.result.weight(total) * splat(0x1p-31)));
}

// AMD RDNA

// Applies RDNA's rules for infinities and NaNs. Lanes whose inputs are all finite keep `result`.
HWY_NOINLINE Doubles rdna_non_finite(const StripBlock& block, int length, Doubles c, Doubles result) {
  static const double kInvalid = nan_of(BlockRule::rdna3);
  static const double kFromOperand = rdna_operand_nan();
  const Doubles sum = block.plain_sum(0, length);
  result = hn::IfThenElse(hn::IsFinite(sum + c), result, sum + c);
  result = hn::IfThenElse(hn::IsNaN(result), splat(kInvalid), result);
  result = hn::IfThenElse(hn::AndNot(hn::IsNaN(sum), hn::IsNaN(c)), c, result);
  for (int k = 0; k < length; ++k) {
    result = hn::IfThenElse(hn::Or(hn::IsNaN(block.a(k)), hn::IsNaN(block.b(k))), splat(kFromOperand), result);
  }
  return result;
}

HWY_INLINE Doubles rdna_result(const StripBlock& block, int length, Doubles c, Doubles result) {
  if (HWY_LIKELY(hn::AllTrue(DoubleTag(), hn::Abs(result) < splat(0x1p128)))) return result + splat(0);
  return rdna_non_finite(StripBlock(block), length, c, result + splat(0));
}

HWY_INLINE Doubles rdna3(const RuleConstants& rule, const StripBlock& block, Doubles c) {
  c = flushed(c, rule.result.min_normal());
  const Doubles top = block.largest_weight(0, 2);
  const Doubles step = hn::Max(top * splat(0x1p-24), leading_power(c, kNoWeight) * splat(0x1p-26));
  const auto units = [&](Doubles term) HWY_ATTR {
    const Doubles n = hn::Floor(hn::Abs(term) * reciprocal(step));
    return hn::IfNegativeThenElse(hn::CopySignToAbs(splat(1), hn::Xor(term, c)), splat(-1) - n, n);
  };
  // Where all three terms are zero, the step is so small that the result is flushed.
  const Doubles total = nearest_f32(units(c) + units(block.product(0)) + units(block.product(1)));
  const Doubles result = flushed(total * hn::CopySignToAbs(step, c), rule.result.min_normal());
  return rdna_result(block, 2, c, rule.result.overflowed(result));
}

HWY_INLINE Doubles rdna4(const RuleConstants& rule, const StripBlock& block, Doubles c) {
  const Doubles step0 = block.largest_weight(0, 2) * splat(0x1p-24);
  const Doubles step1 = block.largest_weight(2, 2) * splat(0x1p-24);
  const Doubles step = hn::Max(hn::Max(step0, step1), rule.result.weight(c) * splat(0x1p-26));
  const Doubles scale = reciprocal(step);
  // Cuts two products downward and then their sum on the coarser step, and returns that in units of the coarser step.
  const auto pair = [&](int k, Doubles own_step) HWY_ATTR {
    const Doubles own_scale = reciprocal(own_step);
    const Doubles units = hn::Floor(block.product(k) * own_scale) + hn::Floor(block.product(k + 1) * own_scale);
    return hn::Floor(units * (own_step * scale));
  };
  const auto c_left_out = hn::And(hn::Abs(c) < step, step > splat(0x1p-126));
  const Doubles total = pair(0, step0) + pair(2, step1) + hn::IfThenZeroElse(c_left_out, hn::Floor(c * scale));
  return rdna_result(block, 4, c, nearest_f32(total * step));
}

// Advances `height` rows of sums, each a strip wide, through a slab.
template <auto kStep>
HWY_NOINLINE void multiply(const Mma& mma, const Strip<double>& a, const Strip<double>& b, int depth, int height,
                           double* HWY_RESTRICT tile) {
  const DoubleTag d;
  const RuleConstants rule(mma);
  for (ptrdiff_t k = 0; k < depth * kStrip; k += rule.length * kStrip) {
    double* sums = tile;
    for (ptrdiff_t i = k; i < k + height; ++i) {
      for (ptrdiff_t j = k; j < k + kStrip; j += kDoubleLanes, sums += kDoubleLanes) {
        hn::Store(kStep(rule, {a.values + i, a.weights + i, b.values + j, b.weights + j}, hn::Load(d, sums)), d, sums);
      }
    }
  }
}

HWY_NOINLINE void multiply_tile(const Mma& mma, const Strip<double>& a, const Strip<double>& b, int depth, int height,
                                float* sums, int64_t stride) {
  // The kernels are in the order of BlockRule.
  constexpr std::array kKernels = {multiply<aligned>, multiply<widened>, multiply<grouped>, multiply<exact<0>>,
                                   multiply<cdna2>,   multiply<cdna3>,   multiply<rdna3>,   multiply<rdna4>};
  HWY_ALIGN double tile[kStrip * kStrip];
  for (int i = 0; i < height; ++i) {
    for (int j = 0; j < kStrip; ++j) tile[i * kStrip + j] = sums[i * stride + j];
  }
  const bool exact_pairs = mma.path->rule == BlockRule::exact && mma.path->block == 2;
  (exact_pairs ? multiply<exact<2>> : kKernels[static_cast<size_t>(mma.path->rule)])(mma, a, b, depth, height, tile);
  for (int i = 0; i < height; ++i) {
    for (int j = 0; j < kStrip; ++j) sums[i * stride + j] = static_cast<float>(tile[i * kStrip + j]);
  }
}

}  // namespace ulpscope::HWY_NAMESPACE::wide
HWY_AFTER_NAMESPACE();

#endif
