#pragma once

// SIMD conversions from the fragments of a matrix instruction to matrices and back. Matrices are held column by column.

#include <cstdint>

#include "numeric/format.h"

namespace ulpscope::ptx {

// Where the elements of one register go: lane 4 g + t has element e at [t * lane_stride + e * element_stride + g].
struct RegisterPlace {
  int lane_stride;
  int element_stride;
};

// An i32 is moved as the bits of a float.
struct FragmentTools {
  void (*unpack)(const uint32_t* codes, float* values, RegisterPlace place) = nullptr;
  // This is null for a format that no accumulator has.
  void (*pack)(const float* values, uint32_t* codes, RegisterPlace place) = nullptr;
};

// Both functions of the result are null for f64.
FragmentTools fragment_tools(Format format);

// A is m x k, B is seen transposed as n x k, and both hold whole numbers of 8 bits at most. m is a multiple of 8.
struct IntegerTile {
  const float* a;
  const float* b;
  // The bits of i32 values: C on the way in, and D on the way out.
  float* sums;
  int m, n, k;
  bool saturates;
};

void multiply_integer_tile(const IntegerTile& tile);

}  // namespace ulpscope::ptx
