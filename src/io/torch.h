#pragma once

// What torch.save writes: a pickle that describes views, and the storages that they view. They are members of a zip
// archive, or before PyTorch 1.6 follow one another. torch/serialization.py is the only specification.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

bool is_torch_file(std::string_view contents);
Trace read_torch_file(const Bytes& contents, const std::string& path);

// A saved value that is no tensor and no container, under a name such as "config.num_layers".
struct TorchScalar {
  std::string name;
  // Unset for a string, a float or None.
  std::optional<int64_t> integer;
};

struct TorchFile {
  Trace trace;
  std::vector<TorchScalar> scalars;
};

TorchFile read_torch_file_with_scalars(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
