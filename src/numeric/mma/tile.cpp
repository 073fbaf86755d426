#include "numeric/mma/tile.h"

#include "numeric/mma/gemm.h"
#include "numeric/mma/kernels.h"

namespace ulpscope {

void mma_tile(const Mma& mma, const MmaTile& tile) {
  if (try_mma_tile(mma, tile)) return;
  mma_gemm(mma, Matrix{tile.a, tile.depth, tile.rows}.transposed(), {tile.b, tile.depth, tile.columns},
           {tile.sums, tile.columns, true});
}

}  // namespace ulpscope
