#pragma once

#include <cstddef>
#include <cstdint>

#include "import/onnx/lowering.h"

namespace ulpscope::onnx {

// The positions among a node's operands of some codes, their scale and their optional zero point.
struct CodedOperand {
  size_t codes = 0;
  size_t scale = codes + 1;
  size_t zero_point = scale + 1;
};

// Returns the operand's real values. Several scales run along `axis`.
ValueId dequantised(Lowering& out, CodedOperand operand, int64_t axis = 1);

}  // namespace ulpscope::onnx
