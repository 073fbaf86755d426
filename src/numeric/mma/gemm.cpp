#include "numeric/mma/gemm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/parallel.h"
#include "numeric/mma/block_rules.h"
#include "numeric/mma/kernels.h"
#include "numeric/mma/model.h"
#include "numeric/reduction.h"

namespace ulpscope {
namespace {

constexpr int64_t pieces(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }

// A view of the result D, or of its transpose.
template <typename T>
struct ResultView {
  T* values;
  int64_t row_stride;
  int64_t column_stride;
  bool accumulate;

  T& at(int64_t row, int64_t column) const { return values[row * row_stride + column * column_stride]; }
};

PatchSide part_of(const PatchSide& side, int64_t first, int64_t count) {
  return {side.values.block(0, side.values.rows, first, count), side.scales.block(0, side.scales.rows, first, count),
          side.format};
}

// Adds the last product of an odd K, which RDNA3 takes alone.
void add_lone_product(const Mma& mma, const GemmPatch& patch, int64_t k) {
  for (int64_t i = 0; i < patch.rows.values.columns; ++i) {
    for (int64_t j = 0; j < patch.columns.values.columns; ++j) {
      float& sum = patch.sums[i * patch.stride + j];
      const std::array block = {Factors{patch.rows.values.at(k, i), patch.columns.values.at(k, j)}};
      sum = static_cast<float>(apply_block_rule(mma, block, sum));
    }
  }
}

void multiply_patch(const Mma& mma, PatchKernel kernel, GemmPatch patch) {
  const int64_t length = patch.rows.values.rows;
  const bool lone_product = mma.path->rule == BlockRule::rdna3 && length % 2 == 1;
  if (lone_product) patch.rows.values.rows = patch.columns.values.rows = length - 1;
  kernel(mma, patch);
  if (lone_product) add_lone_product(mma, patch, length - 1);
}

template <typename T>
void compute_patch(const Mma& mma, PatchKernel kernel, const PatchSide& rows, const PatchSide& columns,
                   const ResultView<T>& d) {
  static thread_local const auto scratch = allocate_buffer(kMaxPatch * (kMaxPatch + kPatchAlignment) * sizeof(float));
  auto* sums = reinterpret_cast<float*>(scratch.get());
  const int64_t height = rows.values.columns;
  const int64_t width = columns.values.columns;
  // The stride is an odd multiple of the alignment, so that the rows of a tile do not crowd into the same cache sets.
  const int64_t stride = (pieces(width, kPatchAlignment) | 1) * kPatchAlignment;
  std::fill_n(sums, height * stride, 0.0F);
  for (int64_t i = 0; d.accumulate && i < height; ++i) {
    for (int64_t j = 0; j < width; ++j) sums[i * stride + j] = static_cast<float>(d.at(i, j));
  }
  multiply_patch(mma, kernel, {rows, columns, sums, stride});
  const bool keeps_payload = is_rdna(mma.path->rule);
  const auto nan = static_cast<float>(nan_of(mma.path->rule));
  for (int64_t i = 0; i < height; ++i) {
    for (int64_t j = 0; j < width; ++j) {
      const float sum = sums[i * stride + j];
      d.at(i, j) = std::isnan(sum) && !keeps_payload ? nan : sum;
    }
  }
}

template <typename T>
void compute_patches(const Mma& mma, PatchKernel kernel, PatchSide rows, PatchSide columns, ResultView<T> d) {
  // SIMD lanes run along a row, and every rule is symmetric in A and B, so a result with few columns is computed
  // transposed.
  if (columns.values.columns < std::min(rows.values.columns, kPatchAlignment)) {
    std::swap(rows, columns);
    std::swap(d.row_stride, d.column_stride);
  }
  // Each patch packs its own operands, so patches are as large as they can be while every thread gets several.
  const int64_t wanted = thread_count() == 1 ? 1 : 4 * thread_count();
  int64_t height = kMaxPatch;
  int64_t width = kMaxPatch;
  const auto across = [&] { return pieces(columns.values.columns, width); };
  const auto patches = [&] { return pieces(rows.values.columns, height) * across(); };
  while (patches() < wanted && height > kPatchAlignment) (width >= height ? width : height) /= 2;

  parallel_for_each(patches(), [&](int64_t patch) {
    const int64_t row = patch / across() * height;
    const int64_t column = patch % across() * width;
    ResultView<T> corner = d;
    corner.values = &d.at(row, column);
    compute_patch(mma, kernel, part_of(rows, row, height), part_of(columns, column, width), corner);
  });
}

}  // namespace

void mma_gemm(const Mma& mma, const Matrix& a, const Matrix& b, const Product& d, const ScaleMatrices& scales) {
  const PatchKernel kernel = patch_kernel();
  if (kernel == nullptr || a.columns == 0) return mma_gemm_plain(mma, a, b, d, scales);
  if (mma.path->rule == BlockRule::fma) {
    ordered_gemm({.format = mma.result}, a, b, d);
    const double nan = nan_of(BlockRule::fma);
    for (int64_t i = 0; i < a.rows; ++i) {
      for (int64_t j = 0; j < b.columns; ++j) {
        if (std::isnan(d.at(i, j))) d.set(i, j, nan);
      }
    }
    return;
  }
  const ScaleMatrices used = mma.scales ? scales : ScaleMatrices{a, b};
  std::visit(
      [&]<typename T>(T* values) {
        compute_patches<T>(mma, kernel, {a.transposed(), used.a.transposed(), mma.a}, {b, used.b, mma.b},
                           {values, d.row_stride, 1, d.accumulate});
      },
      d.data);
}

void mma_gemm_plain(const Mma& mma, const Matrix& a, const Matrix& b, const Product& d, const ScaleMatrices& scales) {
  const auto scales_of = [&](const Matrix& matrix, int64_t row) {
    return mma.scales ? matrix.row(row) : std::vector<double>{};
  };
  parallel_for_each(a.rows, [&](int64_t i) {
    const std::vector<double> row = a.row(i);
    const std::vector<double> row_scales = scales_of(scales.a, i);
    for (int64_t j = 0; j < b.columns; ++j) {
      const double c = d.accumulate ? d.at(i, j) : 0;
      d.set(i, j, mma_dot(mma, {row, row_scales}, {b.transposed().row(j), scales_of(scales.b.transposed(), j)}, c));
    }
  });
}

}  // namespace ulpscope
