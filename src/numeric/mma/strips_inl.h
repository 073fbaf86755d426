// Operands as the kernels read them. Compiled once for each SIMD target, as part of kernels.cpp.
//
// A strip is kStrip rows of A or columns of B side by side, for up to kDepth values of k in the order in which the
// unit takes them. Each operand is there with its scale applied, and with its weight: 2 to its stored exponent, or 0
// for a zero. The largest product of two weights is then the power of two that a block is aligned to.
#if defined(ULPSCOPE_NUMERIC_MMA_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_MMA_STRIPS_INL_H
#undef ULPSCOPE_NUMERIC_MMA_STRIPS_INL_H
#else
#define ULPSCOPE_NUMERIC_MMA_STRIPS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "numeric/grid_inl.h"
#include "numeric/mma/kernels.h"
#include "numeric/rounding.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {

using FloatTag = hn::ScalableTag<float>;
using WordTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Words = hn::Vec<WordTag>;

constexpr int kLanes = hn::MaxLanes(FloatTag());
// One vector of bytes holds the exponents of four vectors of values.
constexpr int kVectors = 4;
constexpr int kStrip = kVectors * kLanes;
constexpr int kDepth = 256;

template <typename T>
struct Strip {
  HWY_ALIGN T values[kDepth * kStrip];
  HWY_ALIGN T weights[kDepth * kStrip];
};

// The range of k that the strips hold.
struct Slab {
  int depth;
  // The k of each position. It lies past the end of the operands where the last block is padded.
  std::array<int64_t, kDepth> k;
};

constexpr int widened_position(int i) { return i / 32 * 32 + i % 16 / 2 * 4 + i / 16 % 2 * 2 + i % 2; }

// Where a rule splits a block in two, each half is made contiguous.
HWY_NOINLINE Slab slab_at(const Mma& mma, int64_t start, int64_t length) {
  const Datapath& path = *mma.path;
  Slab slab = {.depth = static_cast<int>(std::min<int64_t>(kDepth, padded_length(path, length) - start))};
  for (int i = 0; i < slab.depth; ++i) {
    int position = i;
    if (path.rule == BlockRule::widened) position = widened_position(i);
    if (path.rule == BlockRule::cdna3 && bytes_of(mma.a) == 1) position = i / 16 * 16 + i % 8 * 2 + i / 8 % 2;
    slab.k[i] = k_at(path, start + position);
  }
  return slab;
}

template <typename T, typename Source>
HWY_NOINLINE void gather_from(const Source* HWY_RESTRICT source, const Matrix& matrix, const Slab& slab,
                              T* HWY_RESTRICT strip) {
  const int64_t width = matrix.columns;
  const int64_t stride = matrix.column_stride;
  // Several values of k are copied at a time, so that a source that runs along k is read by whole cache lines.
  constexpr int kRun = 64 / sizeof(Source);
  for (int first = 0; first < slab.depth; first += kRun) {
    const int count = std::min(kRun, slab.depth - first);
    const auto k = std::span(slab.k).subspan(first, count);
    T* rows = strip + first * kStrip;
    if (count == kRun && width == kStrip && std::ranges::max(k) < matrix.rows) {
      if (stride == 1) {
        for (int i = 0; i < kRun; ++i) {
          const Source* row = source + k[i] * matrix.row_stride;
          for (int j = 0; j < kStrip; ++j) rows[i * kStrip + j] = static_cast<T>(row[j]);
        }
        continue;
      }
      for (int j = 0; j < kStrip; ++j) {
#pragma GCC unroll 16
        for (int i = 0; i < kRun; ++i)
          rows[i * kStrip + j] = static_cast<T>(source[k[i] * matrix.row_stride + j * stride]);
      }
      continue;
    }
    std::fill_n(rows, count * kStrip, T{0});
    for (int i = 0; i < count; ++i) {
      for (int64_t j = 0; j < width && k[i] < matrix.rows; ++j) {
        rows[i * kStrip + j] = static_cast<T>(source[k[i] * matrix.row_stride + j * stride]);
      }
    }
  }
}

// Copies the rows slab.k of the strip of `matrix` that starts at `column`, with zeros beyond the matrix's edges.
template <typename T>
void gather(const Matrix& matrix, int64_t column, const Slab& slab, T* strip) {
  const Matrix part = matrix.block(0, matrix.rows, column, kStrip);
  std::visit([&](auto* source) { gather_from(source, part, slab, strip); }, part.data);
}

// Fills a strip. The weight of an infinity or a NaN is the largest of an f32.
template <typename T>
HWY_NOINLINE void pack(const Mma& mma, const PatchSide& side, int64_t column, const Slab& slab, Strip<T>& strip) {
  const hn::ScalableTag<T> d;
  const BlockRule rule = mma.path->rule;
  gather(side.values, column, slab, strip.values);
  if (mma.scales) {
    Slab blocks = slab;
    for (int64_t& k : blocks.k) k /= mma.scales->block;
    gather(side.scales, column, blocks, strip.weights);
  }

  const auto zero = hn::Zero(d);
  const auto least = hn::Set(d, static_cast<T>(min_normal(rule == BlockRule::widened ? Format::f16 : side.format)));
  const auto least_scale = hn::Set(d, static_cast<T>(mma.scales ? min_normal(mma.scales->format) : 1));
  const auto most = hn::Set(d, T{0x1p127});
  const bool flushes_to_plus = rule == BlockRule::cdna2;
  const bool flushes = rule == BlockRule::rdna3 && side.format == Format::bf16;
  const bool scaled = mma.scales.has_value();
  for (int i = 0; i < slab.depth * kStrip; i += hn::Lanes(d)) {
    auto value = hn::Load(d, strip.values + i);
    if (flushes_to_plus) value = hn::IfThenZeroElse(hn::And(hn::Abs(value) < least, value != zero), value);
    if (flushes) value = flushed(value, least);
    auto weight = hn::IfThenZeroElse(value == zero, hn::Min(hn::Max(leading_power(value), least), most));
    if (scaled) {
      const auto scale = hn::Load(d, strip.weights + i);
      // In a group of fp4 products only the scales' exponents count.
      if (rule == BlockRule::grouped) weight = hn::Min(weight, hn::Set(d, T{1}));
      weight = hn::IfThenZeroElse(scale == zero, weight * hn::Min(hn::Max(leading_power(scale), least_scale), most));
      value = value * scale;
    }
    hn::Store(value, d, strip.values + i);
    hn::Store(weight, d, strip.weights + i);
  }
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
