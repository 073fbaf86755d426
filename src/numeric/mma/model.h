#pragma once

// The plain model of a matrix unit: one output at a time, in the words of docs/matrix-units.md.

#include <cstdint>
#include <span>

#include "numeric/mma/units.h"

namespace ulpscope {

// A row of A or a column of B. The values lie on the grids of their formats.
struct MmaVector {
  std::span<const double> values;
  // Where the formats have block scales: one for each block, the last of which may be short.
  std::span<const double> scales;
};

// a[0] b[0] + ... + a[K-1] b[K-1] + c, for any K.
double mma_dot(const Mma& mma, MmaVector a, MmaVector b, double c);

// Like encode and decode for C and D, except that a NaN keeps its payload: the units differ in that too.
uint64_t encode_accumulator(double value, Format format);
double decode_accumulator(uint64_t code, Format format);

// The NaN that a rule makes. RDNA also has one for NaN operands, and passes a NaN c through.
double nan_of(BlockRule rule);
double rdna_operand_nan();
// False where no source gives the bits, and the model borrows those of CDNA3.
bool nan_bits_are_known(BlockRule rule);

}  // namespace ulpscope
