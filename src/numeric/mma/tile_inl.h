// The product of one matrix instruction, for NVIDIA's rules. Compiled once for each SIMD target, as part of
// kernels.cpp.
//
// A strip would be mostly padding here. So the four vectors of a step are four rows of the tile, and nothing is packed.
#if defined(ULPSCOPE_NUMERIC_MMA_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_MMA_TILE_INL_H
#undef ULPSCOPE_NUMERIC_MMA_TILE_INL_H
#else
#define ULPSCOPE_NUMERIC_MMA_TILE_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "numeric/mma/narrow_nvidia_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE::narrow {

constexpr int kTileDepth = 32;
constexpr int kTileSide = 16;

// The operands of one side and their weights, with a row of kTileSide for each k in the unit's order.
struct TileSide {
  HWY_ALIGN float values[kTileDepth * kTileSide];
  HWY_ALIGN float weights[kTileDepth * kTileSide];

  // Packs the operands, and returns whether all of them are inside the narrow rules' window of exponents.
  template <int kWidth>
  HWY_INLINE bool fill(const float* source, int depth, int padded_depth, bool is_widened, Format format) {
    const hn::CappedTag<float, kWidth> d;
    const auto least = hn::Set(d, static_cast<float>(min_normal(is_widened ? Format::f16 : format)));
    auto outside = hn::FirstN(d, 0);
    for (int i = 0; i < padded_depth; ++i) {
      const int k = is_widened ? widened_position(i) : i;
      for (int j = 0; j < kWidth; j += hn::Lanes(d)) {
        const auto value = k < depth ? hn::LoadU(d, source + k * kWidth + j) : hn::Zero(d);
        const auto power = hn::Max(leading_power(value), least);
        const auto is_far = hn::Or(power<hn::Set(d, 0x1p-36F), power> hn::Set(d, 0x1p27F));
        const auto is_zero = value == hn::Zero(d);
        outside = hn::Or(outside, hn::AndNot(is_zero, is_far));
        hn::Store(value, d, values + i * kTileSide + j);
        hn::Store(hn::IfThenZeroElse(is_zero, power), d, weights + i * kTileSide + j);
      }
    }
    return hn::AllFalse(d, outside);
  }
};

// The counterpart of StripBlock for a tile: four rows of A against one vector of columns of B.
struct TileBlock {
  const float* a;
  const float* b;

  static constexpr int kToWeights = kTileDepth * kTileSide;

  HWY_INLINE TileBlock from(ptrdiff_t k) const { return {a + k * kTileSide, b + k * kTileSide}; }
  HWY_INLINE Floats product(ptrdiff_t at, int v) const { return floats(a[at + v]) * hn::Load(FloatTag(), b + at); }

  template <int kCount>
  HWY_INLINE void chopped_sums(const Floats* scales, Words* sums) const {
    ULPSCOPE_FOR_VECTORS(v) sums[v] = words(0);
#pragma GCC unroll 4
    for (ptrdiff_t k = 0; k < kCount; ++k) {
      ULPSCOPE_FOR_VECTORS(v) sums[v] = settled(sums[v] + truncate(product(k * kTileSide, v) * scales[v]));
    }
  }

  template <int kCount>
  HWY_INLINE void largest_weights(int floor, Words* weights) const {
    ULPSCOPE_FOR_VECTORS(v) weights[v] = power_bits(floor);
#pragma GCC unroll 4
    for (ptrdiff_t k = 0; k < kCount; ++k) {
      ULPSCOPE_FOR_VECTORS(v) weights[v] = hn::Max(weights[v], bits_of(product(kToWeights + k * kTileSide, v)));
    }
  }
};

// Returns false, with the results spoilt, if the rule did not hold.
template <typename Rule>
HWY_NOINLINE bool multiply_rows(const Datapath& path, const TileSide& a, const TileSide& b, int depth, int rows,
                                float* results) {
  Rule rule(path);
  for (int k = 0; k < depth; k += Rule::kLength) {
    for (int i = 0; i < rows * kTileSide; i += kVectors * kTileSide) {
      for (int j = 0; j < kTileSide; j += kLanes) {
        Floats sums[kVectors];
        ULPSCOPE_FOR_VECTORS(v) sums[v] = hn::Load(FloatTag(), results + i + v * kTileSide + j);
        rule.step(TileBlock{a.values + i / kTileSide, b.values + j}.from(k), sums);
        ULPSCOPE_FOR_VECTORS(v) hn::Store(sums[v], FloatTag(), results + i + v * kTileSide + j);
      }
    }
  }
  return rule.held();
}

// Returns null for the rules of cards whose instructions are not run one by one.
template <bool kHalf>
decltype(&multiply_rows<Widened<true>>) tile_rule(const Datapath& path) {
  if (path.rule == BlockRule::widened) return multiply_rows<Widened<kHalf>>;
  if (path.rule != BlockRule::aligned) return nullptr;
  if (path.block > 16) return path.kept_bits < kFraction ? multiply_rows<Aligned<32, kHalf, true>> : nullptr;
  if (path.kept_bits < kFraction) return multiply_rows<Aligned<16, kHalf, true>>;
  if (path.block == 4) return multiply_rows<Aligned<4, kHalf>>;
  return path.block == 8 ? multiply_rows<Aligned<8, kHalf>> : multiply_rows<Aligned<16, kHalf>>;
}

HWY_INLINE bool try_product(decltype(&multiply_rows<Widened<true>>) multiply, const Datapath& path, const TileSide& a,
                            const TileSide& b, int depth, const MmaTile& tile) {
  const FloatTag d;
  const int count = tile.rows * kTileSide;
  HWY_ALIGN float results[kTileSide * kTileSide];
  auto outside = hn::FirstN(WordTag(), 0);
  for (int i = 0; i < count; i += kLanes) {
    const Floats sum = hn::LoadU(d, tile.sums + i);
    outside = hn::Or(outside, is_outside_window(sum));
    hn::Store(sum, d, results + i);
  }
  if (!hn::AllFalse(WordTag(), outside) || !multiply(path, a, b, depth, tile.rows, results)) return false;
  for (int i = 0; i < count; i += kLanes) hn::StoreU(hn::Load(d, results + i), d, tile.sums + i);
  return true;
}

uint64_t try_small_tile(const Mma& mma, const MmaTile& tile) {
  const Datapath& path = *mma.path;
  const auto multiply = mma.result == Format::f16 ? tile_rule<true>(path) : tile_rule<false>(path);
  const bool fits = tile.columns == kTileSide && (tile.rows == 8 || tile.rows == kTileSide) && tile.depth <= kTileDepth;
  if (multiply == nullptr || !fits) return 0;

  const auto depth = static_cast<int>(padded_length(path, tile.depth));
  const bool is_widened = path.rule == BlockRule::widened;
  TileSide b[4];
  bool b_fits[4];
  for (int j = 0; j < tile.b_count; ++j)
    b_fits[j] = b[j].fill<kTileSide>(tile.part(0, j).b, tile.depth, depth, is_widened, mma.b);
  uint64_t done = 0;
  for (int i = 0; i < tile.a_count; ++i) {
    TileSide a;
    const bool a_fits = tile.rows == 8 ? a.fill<8>(tile.part(i, 0).a, tile.depth, depth, is_widened, mma.a)
                                       : a.fill<kTileSide>(tile.part(i, 0).a, tile.depth, depth, is_widened, mma.a);
    for (int j = 0; a_fits && j < tile.b_count; ++j) {
      if (b_fits[j] && try_product(multiply, path, a, b[j], depth, tile.part(i, j)))
        done |= uint64_t{1} << (j * tile.a_count + i);
    }
  }
  return done;
}

}  // namespace ulpscope::HWY_NAMESPACE::narrow
HWY_AFTER_NAMESPACE();

#endif
