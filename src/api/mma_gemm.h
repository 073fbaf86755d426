#pragma once

#include <optional>
#include <string>

#include "api/source.h"
#include "numeric/mma/units.h"
#include "tensor/trace.h"

namespace ulpscope {

// Each matrix is a SOURCE of one tensor. All but `a` and `b` may be empty.
struct GemmRequest {
  Source a;
  Source b;
  Source c;
  Source scale_a;
  Source scale_b;
  // The operands' formats, as "F" or "F,F". If this is empty, they are the formats that A and B are stored in.
  std::string formats;
  // The result's format. By default it is f16 if C is, and otherwise the widest that goes with the operands.
  std::optional<Format> result;
};

struct GemmResult {
  Mma mma;
  // This holds the tensor `d`, in the result's format.
  Trace trace;
};

// Throws unless matrices of these shapes can be multiplied.
Shape product_shape(const Shape& a, const Shape& b);

GemmResult multiply_sources(const GemmRequest& request, const MatrixUnit& unit);

}  // namespace ulpscope
