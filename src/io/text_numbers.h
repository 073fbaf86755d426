#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

// Whether a file of no known extension starts as printed numbers do, and raw values all but never.
bool looks_like_text_numbers(std::string_view contents);

// One tensor, from rows of numbers (printf, numpy.savetxt, CSV) or from the bracketed lists that Python prints.
// Text without a line of numbers gives no tensor, and a note.
Trace read_text_numbers(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
