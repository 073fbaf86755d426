// The blocking follows Goto and van de Geijn (2008), with the roles of the operands exchanged: a block of B is packed
// once and stays in the L2 cache, while a few rows of A at a time pass through L1. Weights are usually B, so they are
// read from memory once, and widened on the way.

#include "numeric/gemm.h"

#include <algorithm>
#include <type_traits>

#include "base/buffer.h"
#include "base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/gemm.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "numeric/fused_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A tile of sums fills three quarters of the vector registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kDepth = 384;
constexpr int64_t kBlockRowBytes = 1536;

template <typename T>
using Tag = hn::CappedTag<T, 64 / sizeof(T)>;

// Copies `count` values that lie `stride` apart into a contiguous row, and converts their type.
template <typename T, typename Source>
HWY_INLINE void gather_row(const Source* HWY_RESTRICT source, int64_t stride, int64_t count, T* HWY_RESTRICT target) {
  const Tag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  if constexpr (sizeof(Source) <= sizeof(T)) {
    for (; stride == 1 && i + lanes <= count; i += lanes) {
      if constexpr (std::is_same_v<Source, T>) {
        hn::StoreU(hn::LoadU(d, source + i), d, target + i);
      } else {
        hn::StoreU(hn::PromoteTo(d, hn::LoadU(hn::Rebind<Source, Tag<T>>(), source + i)), d, target + i);
      }
    }
  }
  for (; i < count; ++i) target[i] = static_cast<T>(source[i * stride]);
}

// Packs `b` into panels of `width` columns, each [rows][width]. The last is filled up with zeros.
template <typename T, typename Source>
HWY_NOINLINE void pack_panels(const Source* values, const Matrix& b, int64_t width, T* HWY_RESTRICT panels) {
  // A transposed source is read a cache line at a time. Its columns often lie a power of two apart, so the lines of a
  // whole panel would not stay in the cache side by side.
  constexpr int64_t kLine = 64 / sizeof(Source);
  const int64_t rows_by_line = b.row_stride == 1 && b.column_stride != 1 ? b.rows / kLine * kLine : 0;
  for (int64_t j = 0; j < b.columns && rows_by_line > 0; j += width) {
    const int64_t count = std::min(width, b.columns - j);
    if (count < width) std::fill_n(panels + j * b.rows, rows_by_line * width, T{0});
    for (int64_t k = 0; k < rows_by_line; k += kLine) {
      for (int64_t column = 0; column < count; ++column) {
        const Source* line = values + (j + column) * b.column_stride + k;
        T* target = panels + j * b.rows + k * width + column;
#pragma GCC unroll 16
        for (int64_t i = 0; i < kLine; ++i) target[i * width] = static_cast<T>(line[i]);
      }
    }
  }
  for (int64_t k = rows_by_line; k < b.rows; ++k) {
    for (int64_t j = 0; j < b.columns; j += width) {
      const int64_t count = std::min(width, b.columns - j);
      T* row = panels + j * b.rows + k * width;
      gather_row(values + k * b.row_stride + j * b.column_stride, b.column_stride, count, row);
      std::fill(row + count, row + width, T{0});
    }
  }
}

// A row of A that is needed soon. A tile fetches one element of it in each step, while the sums keep the processor
// busy.
struct UpcomingRow {
  const std::byte* first;
  int64_t stride;
};

HWY_INLINE UpcomingRow upcoming_row(const Matrix& a, int64_t row) {
  return std::visit(
      [&]<typename Source>(const Source* values) {
        return UpcomingRow{reinterpret_cast<const std::byte*>(values + std::min(row, a.rows - 1) * a.row_stride),
                           a.column_stride == 1 ? int64_t{sizeof(Source)} : 0};
      },
      a.data);
}

template <int kVectors, typename T>
HWY_NOINLINE void multiply_tile(const T* HWY_RESTRICT rows, const T* HWY_RESTRICT panel, int64_t depth, bool accumulate,
                                T* HWY_RESTRICT tile, int64_t tile_stride, UpcomingRow upcoming = {}) {
  const Tag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  hn::Vec<Tag<T>> sums[kTileRows * kVectors];
  const auto place = [&](int sum) { return tile + sum / kVectors * tile_stride + sum % kVectors * lanes; };
#pragma GCC unroll 32
  for (int s = 0; s < kTileRows * kVectors; ++s) sums[s] = accumulate ? hn::LoadU(d, place(s)) : hn::Zero(d);
  for (int64_t k = 0; k < depth; ++k, panel += kTileVectors * lanes) {
    hwy::Prefetch(upcoming.first + k * upcoming.stride);
#pragma GCC unroll 32
    for (int s = 0; s < kTileRows * kVectors; ++s) {
      sums[s] = fused(hn::Set(d, rows[s / kVectors * kDepth + k]), hn::Load(d, panel + s % kVectors * lanes), sums[s]);
    }
  }
#pragma GCC unroll 32
  for (int s = 0; s < kTileRows * kVectors; ++s) hn::StoreU(sums[s], d, place(s));
}

template <typename T>
HWY_INLINE void prefetch_tile(const T* tile, int64_t tile_stride, int64_t width) {
  constexpr int64_t kLine = 64 / sizeof(T);
  for (int i = 0; i < kTileRows; ++i, tile += tile_stride) {
    for (int64_t j = 0; j < width; j += kLine) hwy::Prefetch(tile + j);
    hwy::Prefetch(tile + width - 1);
  }
}

// A tile that crosses the edge of the result is computed in a scratch tile.
template <typename T>
HWY_NOINLINE void multiply_edge(const T* rows, const T* panel, int64_t depth, bool accumulate, T* tile,
                                int64_t tile_stride, int64_t height, int64_t width) {
  constexpr int64_t kStride = kTileVectors * hn::MaxLanes(Tag<T>());
  HWY_ALIGN T side[kTileRows * kStride] = {};
  for (int64_t i = 0; accumulate && i < height; ++i) std::copy_n(tile + i * tile_stride, width, side + i * kStride);
  if (width <= static_cast<int64_t>(kTileVectors / 2 * hn::Lanes(Tag<T>()))) {
    multiply_tile<kTileVectors / 2>(rows, panel, depth, true, side, kStride);
  } else {
    multiply_tile<kTileVectors>(rows, panel, depth, true, side, kStride);
  }
  for (int64_t i = 0; i < height; ++i) std::copy_n(side + i * kStride, width, tile + i * tile_stride);
}

template <typename T>
HWY_NOINLINE void copy_rows(const Matrix& a, T* rows) {
  for (int64_t i = 0; i < a.rows; ++i) {
    if (const auto* const* wide = std::get_if<const double*>(&a.data)) {
      gather_row(*wide + i * a.row_stride, a.column_stride, a.columns, rows + i * kDepth);
    } else {
      gather_row(std::get<const float*>(a.data) + i * a.row_stride, a.column_stride, a.columns, rows + i * kDepth);
    }
  }
  std::fill(rows + a.rows * kDepth, rows + kTileRows * kDepth, T{0});
}

// Computes one thread's part of the product. The rows of `b` are at most kBlockRowBytes long once packed.
template <typename T>
void multiply_block(const Matrix& a, const Matrix& b, T* c, int64_t c_stride, bool accumulate) {
  static thread_local const auto scratch = allocate_buffer(kDepth * kBlockRowBytes);
  T* panels = reinterpret_cast<T*>(scratch.get());
  HWY_ALIGN T rows[kTileRows * kDepth];
  const auto width = static_cast<int64_t>(kTileVectors * hn::Lanes(Tag<T>()));

  for (int64_t k = 0; k < a.columns; k += kDepth, accumulate = true) {
    const Matrix slab = b.block(k, kDepth, 0, b.columns);
    std::visit([&](auto* values) { pack_panels(values, slab, width, panels); }, slab.data);
    const Matrix strips = a.block(0, a.rows, k, kDepth);
    for (int64_t i = 0; i < a.rows; i += kTileRows) {
      const Matrix strip = strips.block(i, kTileRows, 0, kDepth);
      copy_rows(strip, rows);
      for (int64_t j = 0; j < b.columns; j += width) {
        const T* panel = panels + j * slab.rows;
        T* tile = c + i * c_stride + j;
        if (strip.rows == kTileRows && j + width <= b.columns) {
          if (i + 2 * kTileRows <= a.rows) prefetch_tile(tile + kTileRows * c_stride, c_stride, width);
          multiply_tile<kTileVectors>(rows, panel, slab.rows, accumulate, tile, c_stride,
                                      upcoming_row(strips, i + kTileRows + j / width % kTileRows));
        } else {
          multiply_edge(rows, panel, slab.rows, accumulate, tile, c_stride, strip.rows, std::min(width, b.columns - j));
        }
      }
    }
  }
}

constexpr int64_t pieces(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }

template <typename T>
void multiply_blocks(const Matrix& a, const Matrix& b, T* c, int64_t c_stride, bool accumulate) {
  // Below about this many multiply-adds, waking a thread takes longer than the work.
  constexpr int64_t kWorkPerThread = 1 << 20;
  const int64_t threads =
      std::clamp<int64_t>(a.rows * a.columns / 64 * b.columns / (kWorkPerThread / 64), 1, thread_count());
  const auto width = static_cast<int64_t>(kTileVectors * hn::Lanes(Tag<T>()));
  const int64_t panels = pieces(b.columns, width);
  // The threads get equal parts. Columns are split first, because each further block of rows packs B again.
  const int64_t fewest = pieces(panels, kBlockRowBytes / (width * static_cast<int64_t>(sizeof(T))));
  const int64_t across = std::min(pieces(fewest, threads) * threads, panels);
  const int64_t strips = pieces(a.rows, kTileRows);
  const int64_t down = std::min(pieces(threads, across), strips);
  parallel_for_each(across * down, [&](int64_t task) {
    const int64_t row = task / across * strips / down * kTileRows;
    const int64_t row_end = (task / across + 1) * strips / down * kTileRows;
    const int64_t column = task % across * panels / across * width;
    const int64_t column_end = (task % across + 1) * panels / across * width;
    multiply_block(a.block(row, row_end - row, 0, a.columns), b.block(0, b.rows, column, column_end - column),
                   c + row * c_stride + column, c_stride, accumulate);
  });
}

void multiply_matrices(const Matrix& a, const Matrix& b, const Product& c) {
  std::visit([&](auto* results) { multiply_blocks(a, b, results, c.row_stride, c.accumulate); }, c.data);
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(multiply_matrices);

void gemm(const Matrix& a, const Matrix& b, const Product& c) {
  const bool empty = a.rows == 0 || a.columns == 0 || b.columns == 0;
  (empty ? gemm_plain : HWY_DYNAMIC_DISPATCH(multiply_matrices))(a, b, c);
}

}  // namespace ulpscope
#endif
