#pragma once

// What torch.save writes: a pickle that describes views, and the storages that they view. They are members of a zip
// archive, or before PyTorch 1.6 follow one another. torch/serialization.py is the only specification.

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

bool is_torch_file(std::string_view contents);
Trace read_torch_file(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
