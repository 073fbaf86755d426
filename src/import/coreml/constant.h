#pragma once

#include <string>
#include <variant>
#include <vector>

#include "import/coreml/files.h"
#include "io/protobuf.h"
#include "tensor/tensor.h"

namespace ulpscope::coreml {

using Texts = std::vector<std::string>;
using Constant = std::variant<Tensor, Texts>;

// Reads a Value of the program, which is inline or in a weight file. Data in a weight file stays there. A list of
// scalars becomes a vector.
Constant read_constant(const Message& value, PackageFiles& files);

}  // namespace ulpscope::coreml
