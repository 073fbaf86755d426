#pragma once

// The table of operations, in a file for each family. Definitions and defaults are those of coremltools 9.0.

#include <span>

#include "import/coreml/operation.h"

namespace ulpscope::coreml {

std::span<const Operation> elementwise_operations();
std::span<const Operation> image_operations();
std::span<const Operation> indexing_operations();
std::span<const Operation> normalization_operations();
std::span<const Operation> product_operations();
std::span<const Operation> recurrent_operations();
std::span<const Operation> reduction_operations();
std::span<const Operation> shape_operations();
std::span<const Operation> window_operations();

}  // namespace ulpscope::coreml
