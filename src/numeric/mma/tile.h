#pragma once

#include <cstddef>

#include "numeric/mma/units.h"

namespace ulpscope {

// The operands of one matrix instruction, as dense arrays.
struct MmaTile {
  // [depth, rows] and [depth, columns].
  const float* a;
  const float* b;
  // [rows, columns]: C on the way in, and D on the way out.
  float* sums;
  int rows;
  int columns;
  int depth;
  // For so many tiles of A, of B, and so of their products, those of each tile of B together. All lie one after
  // another. There are at most 4 of B, and 64 products.
  int a_count = 1;
  int b_count = 1;

  // The product of tile i of A and tile j of B.
  MmaTile part(int i, int j) const {
    return {a + ptrdiff_t{i} * depth * rows,
            b + ptrdiff_t{j} * depth * columns,
            sums + ptrdiff_t{j * a_count + i} * rows * columns,
            rows,
            columns,
            depth};
  }
};

// The bits of mma_gemm, without its cost of setting up. It is quickest with 16 columns.
void mma_tile(const Mma& mma, const MmaTile& tile);

}  // namespace ulpscope
