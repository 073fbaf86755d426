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

// A Value of the program, whether inline or in a weight file, where it stays. A list of scalars becomes a vector.
Constant read_constant(const Message& value, PackageFiles& files);

}  // namespace ulpscope::coreml
