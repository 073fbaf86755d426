#pragma once

#include <string>

#include "base/progress.h"
#include "tensor/trace.h"

namespace ulpscope {

struct SaveOptions {
  bool compress = false;  // Only a .npz file can be compressed.
  Progress progress;
};

// Writes .safetensors, .npz, .npy or .png by the extension, or else the raw codes. The last three take a single tensor.
// The file appears whole or not at all, and may be the one that `trace` was read from.
void save_trace(const Trace& trace, const std::string& path, const SaveOptions& options = {});

}  // namespace ulpscope
