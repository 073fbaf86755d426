#pragma once

// The operations whose names start with constexpr_, which make weights out of compressed ones.

#include <string_view>
#include <vector>

#include "import/coreml/operation.h"

namespace ulpscope::coreml {

struct Weight {
  Tensor values;
  // See Symbol::is_dense_already.
  bool is_dense_already = false;
};

using Decompression = std::vector<Weight> (*)(const Parameters& in);

// Returns null if there is no such operation.
Decompression find_decompression(std::string_view name);

}  // namespace ulpscope::coreml
