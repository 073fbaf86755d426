#pragma once

#include <optional>
#include <string>

#include "api/source.h"
#include "io/save.h"
#include "numeric/rounding.h"
#include "tensor/trace.h"

namespace ulpscope {

struct ConvertRequest {
  Source source;
  std::string output;
  // If this is unset, each tensor keeps its format. Integer tensors, such as token ids, keep theirs beside
  // floating-point ones.
  std::optional<Format> format;
  Rounding rounding;
  // `save.progress` also follows the pass over the values that comes before writing.
  SaveOptions save;
};

RoundingMode parse_rounding_mode(std::string name);

// Loads a source for a use with no partner to lend a format or a shape. Throws if nothing says what some bytes are.
Trace load_described(const Source& source);

// Rounds the floating-point tensors, or all if there are none, and notes the values that the format has no place for.
void change_format(Trace& trace, Format format, Rounding rounding, const Progress& progress);

// Returns what was written. The output may be the source, if the whole of that file was read.
Trace convert_source(const ConvertRequest& request);

}  // namespace ulpscope
