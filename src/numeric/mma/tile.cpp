#include "numeric/mma/tile.h"

#include "numeric/mma/gemm.h"
#include "numeric/mma/kernels.h"

namespace ulpscope {

void mma_tile(const Mma& mma, const MmaTile& tile) {
  const uint64_t done = try_mma_tile(mma, tile);
  for (int index = 0; index < tile.a_count * tile.b_count; ++index) {
    if ((done >> index & 1) != 0) continue;
    const MmaTile part = tile.part(index % tile.a_count, index / tile.a_count);
    mma_gemm(mma, Matrix{part.a, part.depth, part.rows}.transposed(), {part.b, part.depth, part.columns},
             {part.sums, part.columns, true});
  }
}

}  // namespace ulpscope
