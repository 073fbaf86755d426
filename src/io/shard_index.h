#pragma once

#include <string>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

// A Hugging Face index, such as model.safetensors.index.json, whose "weight_map" gives the file of each tensor.
Trace read_shard_index(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
