#pragma once

// The plain model of a matrix unit: one output at a time, in the words of docs/matrix-units.md.

#include <cstdint>
#include <span>

#include "numeric/mma/units.h"

namespace ulpscope {

// A row of A or a column of B. The values lie on the grids of their formats.
struct MmaVector {
  std::span<const double> values;
  // If the formats have block scales, this has one for each block. The last block may be short.
  std::span<const double> scales;
};

// Computes a[0] b[0] + ... + a[K-1] b[K-1] + c as the unit does, for any K.
double mma_dot(const Mma& mma, MmaVector a, MmaVector b, double c);

// These are encode and decode for C and D, except that a NaN keeps its payload, since the units differ in that too.
uint64_t encode_accumulator(double value, Format format);
double decode_accumulator(uint64_t code, Format format);

// Returns the NaN that a rule makes. RDNA has a second NaN for NaN operands, and passes a NaN accumulator through.
double nan_of(BlockRule rule);
double rdna_operand_nan();
// Returns false if no source gives the bits of the rule's NaN. The model then borrows those of CDNA3.
bool nan_bits_are_known(BlockRule rule);

}  // namespace ulpscope
