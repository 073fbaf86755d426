#pragma once

// https://github.com/huggingface/safetensors: an 8-byte length, a JSON header of that length, then the data.

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/progress.h"
#include "io/file.h"
#include "tensor/trace.h"

namespace ulpscope {

bool is_safetensors(std::string_view contents);
Trace read_safetensors(const Bytes& contents, const std::string& path);

// Any reader can load the file. What the format has no place for (order, repeated names, number formats without a
// dtype) goes in its metadata, from which `read_safetensors` restores it.
void write_safetensors(const Trace& trace, OutputFile& file, ProgressCounter& written);

}  // namespace ulpscope
