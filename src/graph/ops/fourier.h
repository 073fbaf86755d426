#pragma once

#include <span>

#include "graph/array.h"
#include "graph/graph.h"

namespace ulpscope::ops {

// What a DFT or an STFT does to each line of its result.
struct FourierTransform {
  int axis = 0;
  int64_t length = 0;
  bool inverse = false;
  // Whether the spectrum holds only the bins up to length / 2. The spectrum is the result of a forward transform, and
  // the operand of an inverse one.
  bool onesided = false;

  // Throws if the operands describe no transform.
  static FourierTransform of(const Node& node, std::span<const Array> inputs);
};

}  // namespace ulpscope::ops
