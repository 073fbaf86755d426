#pragma once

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
};

// The bits of mma_gemm, without its cost of setting up. It is quickest with 16 columns.
void mma_tile(const Mma& mma, const MmaTile& tile);

}  // namespace ulpscope
