#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

// Whether a file of no known extension starts as printed numbers do. Raw binary values almost never do.
bool looks_like_text_numbers(std::string_view contents);

// Reads the tensors that were printed to a file, each named by its label, as in "output: tensor([1., 2.])".
// Text without a line of numbers gives no tensor, and a note.
Trace read_text(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
