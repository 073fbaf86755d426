#pragma once

// The SIMD loops under mma/gemm.h.

#include <cstdint>

#include "numeric/gemm.h"
#include "numeric/mma/tile.h"
#include "numeric/mma/units.h"

namespace ulpscope {

// The most rows or columns of a patch, and a multiple of the columns that any target takes at once.
inline constexpr int64_t kMaxPatch = 512;
inline constexpr int64_t kPatchAlignment = 64;

// Some rows of A or columns of B. Both matrices run down k, and have a column for each of them.
struct PatchSide {
  Matrix values;
  Matrix scales;
  Format format;
};

// One thread's share of a product.
struct Patch {
  PatchSide rows;
  PatchSide columns;
  // C on the way in, and D on the way out, though NaNs other than RDNA's may have any payload. Each row is filled up
  // with zeros to the stride, which is a multiple of the alignment.
  float* sums;
  int64_t stride;
};

using PatchKernel = void (*)(const Mma&, const Patch&);

// For every rule but fma; RDNA3 needs an even K. Null on a CPU without SIMD instructions of a fixed length.
PatchKernel patch_kernel();

// Returns a bit for each product that it has done. It leaves those with a rule, a shape or values that it has no loop
// for.
uint64_t try_mma_tile(const Mma& mma, const MmaTile& tile);

}  // namespace ulpscope
