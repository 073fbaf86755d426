#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

bool is_png(std::string_view contents);

// Returns the stored samples, with no gamma or colour correction: u8 or u16, [height, width] for grey and otherwise
// [height, width, channels]. A palette becomes its colours.
Trace read_png(const Bytes& contents, const std::string& path);

// The bytes of a PNG file, from u8 [height, width] or [height, width, 1 to 4 channels].
std::string encode_png(const Tensor& image);

}  // namespace ulpscope
