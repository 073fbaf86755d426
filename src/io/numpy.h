#pragma once

// NumPy's .npy (versions 1 to 3) and .npz, as the documentation of numpy.lib.format describes them.

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/progress.h"
#include "io/file.h"
#include "tensor/trace.h"

namespace ulpscope {

bool is_npy(std::string_view contents);
Trace read_npy(const Bytes& contents, const std::string& path);
void write_npy(const Tensor& tensor, OutputFile& file, ProgressCounter& written);

bool is_npz(std::string_view contents);
Trace read_npz(const Bytes& contents, const std::string& path);
void write_npz(const Trace& trace, OutputFile& file, bool deflate, ProgressCounter& written);

}  // namespace ulpscope
