// The SIMD loops of tile.h.

#include "models/swin/tile_kernels.h"

#include <algorithm>

#include "base/bytes.h"
#include "models/swin/tile.h"
#include "numeric/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "models/swin/tile_kernels.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/highway.h>

#include "numeric/grid_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {

using swin::kRowGroup;
using swin::Tile;

static_assert(hn::MaxLanes(DoubleTag()) <= swin::kTileSlack);

// The nearest value on a format's grid, continued past its largest. A zero comes out positive.
//
// Adding 1.5 * 2^52 steps of the grid leaves an f64 whose ulp is one step, so that the addition does the rounding.
// For an infinity or a NaN the exponent of that number wraps around, and it is then too small to matter.
template <Format kFormat>
HWY_INLINE Doubles on_grid(Doubles x) {
  const hn::RebindToUnsigned<DoubleTag> du;
  constexpr double kSmallestNormal = 1.0 / (1 << -info(kFormat).min_exponent());
  constexpr uint64_t kToShifter = (uint64_t{52 - info(kFormat).fraction_bits} << 52) | (uint64_t{1} << 51);
  const Doubles power = hn::Max(leading_power(x), splat(kSmallestNormal));
  const Doubles shifter = hn::BitCast(DoubleTag(), hn::BitCast(du, power) + hn::Set(du, kToShifter));
  return (x + shifter) - shifter;
}

// Moving the largest exponent of f16 to that of f64, and back, makes what is too large infinite.
HWY_INLINE Doubles f16_with_positive_zero(Doubles x) {
  return on_grid<Format::f16>(x) * splat(0x1p1008) * splat(0x1p-1008);
}

HWY_INLINE Doubles with_sign_of(Doubles x, Doubles rounded) { return rounded | (x & hn::SignBit(DoubleTag())); }
HWY_INLINE Doubles nearest_f16(Doubles x) { return with_sign_of(x, f16_with_positive_zero(x)); }

// Reads a tile as if its single row or column were repeated.
class Repeated {
 public:
  explicit Repeated(const Tile& tile)
      : values_(tile.values().data()),
        row_stride_(tile.rows() == 1 ? 0 : tile.columns()),
        is_wide_(tile.columns() > 1) {}

  HWY_INLINE Doubles at(int64_t row, int64_t column) const {
    const double* start = values_ + row * row_stride_;
    return is_wide_ ? hn::LoadU(DoubleTag(), start + column) : splat(*start);
  }

 private:
  const double* values_;
  int64_t row_stride_;
  bool is_wide_;
};

// A vector that is stored past the end of its row is overwritten by the next row.
template <typename Function>
HWY_INLINE Tile generate_tile(int64_t rows, int64_t columns, const Function& function) {
  const DoubleTag d;
  const Tile result(rows, columns);
  double* const results = result.values().data();
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += hn::Lanes(d)) hn::StoreU(function(i, j), d, results + i * columns + j);
  }
  return result;
}

Tile tile_expand(const Tile& x, int64_t rows, int64_t columns) {
  return generate_tile(rows, columns,
                       [source = Repeated(x)](int64_t i, int64_t j) HWY_ATTR { return source.at(i, j); });
}

// A product of f16 values is exact in f64, so it does not matter whether MulAdd rounds it.
Tile tile_fma(const Tile& a, const Tile& b, const Tile& c) {
  return generate_tile(std::max({a.rows(), b.rows(), c.rows()}), std::max({a.columns(), b.columns(), c.columns()}),
                       [x = Repeated(a), y = Repeated(b), z = Repeated(c)](int64_t i, int64_t j)
                           HWY_ATTR { return nearest_f16(hn::MulAdd(x.at(i, j), y.at(i, j), z.at(i, j))); });
}

template <typename Function>
HWY_INLINE Tile map_lanes(const Tile& x, const Function& function) {
  const DoubleTag d;
  const Tile result(x.rows(), x.columns());
  const std::span<const double> values = x.values();
  double* const results = result.values().data();
  for (size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    hn::StoreU(function(hn::LoadU(d, values.data() + i)), d, results + i);
  }
  return result;
}

// Min and Max treat a NaN differently on each target.
HWY_INLINE Doubles clamped(Doubles x, double limit) {
  return hn::IfThenElse(hn::Abs(x) > splat(limit), hn::CopySignToAbs(splat(limit), x), x);
}

Tile tile_abs(const Tile& x) {
  return map_lanes(x, [](Doubles value) HWY_ATTR { return hn::Abs(value); });
}

Tile tile_clamp(const Tile& x, double limit) {
  return map_lanes(x, [limit](Doubles value) HWY_ATTR { return clamped(value, limit); });
}

Tile tile_q(const Tile& x) {
  const double largest = max_finite(Format::e4m3);
  return map_lanes(x, [largest](Doubles value)
                          HWY_ATTR { return with_sign_of(value, on_grid<Format::e4m3>(clamped(value, largest))); });
}

// The bits of an f16 value. Times 2^16, a normal one has its exponent field in the low bits of that of an f64. Added
// to 2^28, whose ulp is 2^-24, a subnormal one has its fraction in the lowest bits.
HWY_INLINE auto f16_code(Doubles x) {
  const hn::RebindToUnsigned<DoubleTag> du;
  const Doubles size = hn::Abs(x);
  const auto normal = hn::ShiftRight<42>(hn::BitCast(du, size * splat(0x1p16)));
  const auto subnormal = hn::BitCast(du, size + splat(0x1p28));
  const auto code = hn::IfThenElse(hn::RebindMask(du, size < splat(0x1p-14)), subnormal, normal) & hn::Set(du, 0x7FFF);
  return code | hn::ShiftLeft<15>(hn::ShiftRight<63>(hn::BitCast(du, x)));
}

// Scalar loads are faster than a gather on many CPUs.
Tile tile_look_up(const float* table, const Tile& x) {
  const Tile result = map_lanes(x, [](Doubles value) HWY_ATTR { return hn::BitCast(DoubleTag(), f16_code(value)); });
#pragma GCC unroll 4
  for (double& entry : result.values()) entry = table[load_unaligned<uint64_t>(&entry)];
  return result;
}

// Each SIMD lane sums one row, and all lanes run the tree on a stack.
Tile tile_row_sums(const Tile& x, const std::vector<int>& postfix) {
  const DoubleTag d;
  const Tile sums(x.rows(), 1);
  const Tile scratch(2 * x.columns(), kRowGroup);
  double* const terms = scratch.values().data();
  for (int64_t first = 0; first < x.rows(); first += kRowGroup) {
    const double* const rows = x.row(first).data();
    for (int64_t j = 0, columns = x.columns(); j < columns; ++j) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kRowGroup; ++i) terms[j * kRowGroup + i] = rows[i * columns + j];
    }
    double* top = terms + (x.columns() - 1) * kRowGroup;
    for (const int step : postfix) {
      const bool adds = step == ReductionOrder::kAdd;
      top += adds ? -kRowGroup : kRowGroup;
      for (int64_t i = 0; i < kRowGroup; i += hn::Lanes(d)) {
        const Doubles value = adds ? nearest_f16(hn::LoadU(d, top + i) + hn::LoadU(d, top + kRowGroup + i))
                                   : hn::LoadU(d, terms + step * kRowGroup + i);
        hn::StoreU(value, d, top + i);
      }
    }
    std::copy_n(top, kRowGroup, sums.row(first).data());
  }
  return sums;
}

// The sums of a patch, two vectors wide, fill half of the registers.
constexpr int kPatchRows = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 8 : 4;

HWY_INLINE void multiply_patch(int block, const double* a, int64_t a_stride, const double* panel, int64_t depth,
                               double* sums, int64_t sums_stride) {
  const DoubleTag d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  Doubles left[kPatchRows];
  Doubles right[kPatchRows];
  const auto for_each_row = [](const auto& body) HWY_ATTR {
#pragma GCC unroll 8
    for (int i = 0; i < kPatchRows; ++i) body(i);
  };
  // Each block's sum starts from +0, so only the last result can be -0.
  for_each_row([&](int i) HWY_ATTR {
    left[i] = hn::LoadU(d, sums + i * sums_stride) + hn::Zero(d);
    right[i] = hn::LoadU(d, sums + i * sums_stride + lanes) + hn::Zero(d);
  });
  for (int64_t first = 0;; first += block) {
#pragma GCC unroll 2
    for (int64_t k = first; k < first + block; ++k) {
      const Doubles b_left = hn::LoadU(d, panel + 2 * k * lanes);
      const Doubles b_right = hn::LoadU(d, panel + (2 * k + 1) * lanes);
      for_each_row([&](int i) HWY_ATTR {
        const Doubles factor = splat(a[i * a_stride + k]);
        left[i] = hn::MulAdd(factor, b_left, left[i]);
        right[i] = hn::MulAdd(factor, b_right, right[i]);
      });
    }
    if (first + block >= depth) break;
    for_each_row([&](int i) HWY_ATTR {
      left[i] = f16_with_positive_zero(left[i]);
      right[i] = f16_with_positive_zero(right[i]);
    });
  }
  for_each_row([&](int i) HWY_ATTR {
    hn::StoreU(nearest_f16(left[i]), d, sums + i * sums_stride);
    hn::StoreU(nearest_f16(right[i]), d, sums + i * sums_stride + lanes);
  });
}

void multiply_tiles(int block, const Matrix& a, const Matrix& b, const Product& d) {
  constexpr int64_t kWidth = 2 * hn::MaxLanes(DoubleTag());
  static_assert(kRowGroup % kWidth == 0 && kRowGroup % kPatchRows == 0);
  const double* const a_values = std::get<const double*>(a.data);
  const double* const b_values = std::get<const double*>(b.data);
  double* const sums = std::get<double*>(d.data);
  // A panel of B stays in the L1 cache. It is copied because rows that lie a power of two apart share a few sets.
  constexpr int64_t kPanelDepth = 128;
  HWY_ALIGN double panel[kPanelDepth * kWidth];
  for (int64_t first = 0; first < b.rows; first += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, b.rows - first);
    for (int64_t column = 0; column < b.columns; column += kWidth) {
      const double* const corner = b_values + first * b.row_stride + column * b.column_stride;
      for (int64_t k = 0; k < depth; ++k) {
        const double* const source = corner + k * b.row_stride;
        if (b.column_stride == 1) {
          hwy::CopyBytes<kWidth * sizeof(double)>(source, panel + k * kWidth);
        } else {
          for (int64_t j = 0; j < kWidth; ++j) panel[k * kWidth + j] = source[j * b.column_stride];
        }
      }
      for (int64_t row = 0; row < a.rows; row += kPatchRows) {
        multiply_patch(block, a_values + row * a.row_stride + first, a.row_stride, panel, depth,
                       sums + row * d.row_stride + column, d.row_stride);
      }
    }
  }
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(tile_fma);
HWY_EXPORT(tile_expand);
HWY_EXPORT(tile_look_up);
HWY_EXPORT(tile_row_sums);
HWY_EXPORT(tile_abs);
HWY_EXPORT(tile_clamp);
HWY_EXPORT(tile_q);
HWY_EXPORT(multiply_tiles);

swin::Tile swin::fma(const Tile& a, const Tile& b, const Tile& c) { return HWY_DYNAMIC_DISPATCH(tile_fma)(a, b, c); }
swin::Tile swin::Tile::expanded(int64_t rows, int64_t columns) const {
  return HWY_DYNAMIC_DISPATCH(tile_expand)(*this, rows, columns);
}

swin::Tile swin::Tabulated::operator()(const Tile& x) const {
  return HWY_DYNAMIC_DISPATCH(tile_look_up)(table_.data(), x);
}
swin::Tile swin::abs(const Tile& x) { return HWY_DYNAMIC_DISPATCH(tile_abs)(x); }
swin::Tile swin::clamp(const Tile& x, double limit) { return HWY_DYNAMIC_DISPATCH(tile_clamp)(x, limit); }
swin::Tile swin::q(const Tile& x) { return HWY_DYNAMIC_DISPATCH(tile_q)(x); }

swin::Tile swin::row_sums(const Tile& x, const ReductionOrder& order) {
  return HWY_DYNAMIC_DISPATCH(tile_row_sums)(x, order.tree);
}

void swin::multiply_add_in_f64(int block, const Matrix& a, const Matrix& b, const Product& d) {
  HWY_DYNAMIC_DISPATCH(multiply_tiles)(block, a, b, d);
}

}  // namespace ulpscope
#endif
