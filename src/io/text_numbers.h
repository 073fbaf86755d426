#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/trace.h"

namespace ulpscope {

struct TextLine {
  std::string_view text;
  int64_t number = 0;
};

struct PrintedTensor {
  // The tensor, which has no name yet. This is empty if no line holds only numbers.
  std::optional<NamedTensor> entry;
  // The lines above the numbers.
  std::vector<TextLine> titles;
  // The cells of a first column that was skipped.
  std::string index;
  std::vector<std::string> notes;
};

// Reads one tensor from rows of numbers (printf, numpy.savetxt, CSV) or from the bracketed lists that Python prints.
// `first_line` is the number of the text's first line, for messages.
PrintedTensor read_printed_tensor(std::string_view text, int64_t first_line);

}  // namespace ulpscope
