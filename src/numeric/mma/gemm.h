#pragma once

#include "numeric/gemm.h"
#include "numeric/mma/units.h"

namespace ulpscope {

// Block scales as values: [M, blocks] for A and [blocks, N] for B.
struct ScaleMatrices {
  Matrix a;
  Matrix b;
};

// D = A B + C as a matrix unit computes it. C is what `d` holds if it accumulates, and otherwise +0. All values lie on
// the grids of mma's formats, and `d` is f64 if the result is. `scales` is read only if the formats have scales.
// The bits depend neither on the number of threads nor on the SIMD target.
void mma_gemm(const Mma& mma, const Matrix& a, const Matrix& b, const Product& d, const ScaleMatrices& scales = {});

// The plain twin of mma_gemm, which calls mma_dot for each result.
void mma_gemm_plain(const Mma& mma, const Matrix& a, const Matrix& b, const Product& d,
                    const ScaleMatrices& scales = {});

}  // namespace ulpscope
