#pragma once

// The SIMD loops under mma/gemm.h.

#include <cstdint>

#include "numeric/gemm.h"
#include "numeric/mma/tile.h"
#include "numeric/mma/units.h"

namespace ulpscope {

// A patch has at most kMaxPatch rows and columns. kPatchAlignment is a multiple of the number of columns that any SIMD
// target takes at once.
inline constexpr int64_t kMaxPatch = 512;
inline constexpr int64_t kPatchAlignment = 64;

// Some rows of A or columns of B. In both matrices the row index is k, and each of those rows or columns is one column.
struct PatchSide {
  Matrix values;
  Matrix scales;
  Format format;
};

// The part of a product that one thread computes at a time.
struct GemmPatch {
  PatchSide rows;
  PatchSide columns;
  // Holds C before the call and D after it, though NaNs other than RDNA's may have any payload. Each row is padded with
  // zeros to the stride, which is a multiple of kPatchAlignment.
  float* sums;
  int64_t stride;
};

using PatchKernel = void (*)(const Mma&, const GemmPatch&);

// Returns the kernel for every rule but fma. With RDNA3 it needs an even K. Returns null on a CPU without SIMD vectors
// of a fixed length.
PatchKernel patch_kernel();

// Returns a mask with a bit set for each product that it has computed. A product is left to the caller if there is no
// fast loop for its rule, its shape or its values.
uint64_t try_mma_tile(const Mma& mma, const MmaTile& tile);

}  // namespace ulpscope
