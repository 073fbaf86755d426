#pragma once

#include <cstddef>

#include "numeric/mma/units.h"

namespace ulpscope {

// The operands of one matrix instruction, as dense arrays.
struct MmaTile {
  // A is stored as [depth, rows], and B as [depth, columns].
  const float* a;
  const float* b;
  // This is [rows, columns], and holds C before the call and D after it.
  float* sums;
  int rows;
  int columns;
  int depth;
  // One call can multiply each of `a_count` tiles of A by each of `b_count` tiles of B. The tiles lie one after another
  // in each array, and the sums are ordered by the tile of B first. There are at most 4 tiles of B, and 64 products.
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

// Gives the same bits as mma_gemm, without its cost of setting up. It is quickest with 16 columns.
void mma_tile(const Mma& mma, const MmaTile& tile);

}  // namespace ulpscope
