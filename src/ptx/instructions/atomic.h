#pragma once

// The operations of atom and red, which bulk reductions share.

#include <cstdint>

#include "ptx/syntax/types.h"

namespace ulpscope::ptx {

struct Update {
  const Type& type;
  uint64_t old;
  uint64_t b;
  uint64_t c;
  // Whether a sum of f32 values flushes subnormals, as it does in global memory.
  bool flushes;
};

using UpdateFunction = uint64_t (*)(const Update&);

// `choice` counts the alternatives of the group REDUCTION.
UpdateFunction reduction_function(int choice);

}  // namespace ulpscope::ptx
