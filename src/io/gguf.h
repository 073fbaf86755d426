#pragma once

// GGUF, versions 2 and 3: https://github.com/ggml-org/ggml/blob/master/docs/gguf.md

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

bool is_gguf(std::string_view contents);

// ggml lists extents from the innermost. Shapes are reversed to row-major, and the bytes stay as they are. Any shard
// of a split file stands for all of them.
Trace read_gguf(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
