#pragma once

#include <optional>
#include <string>

#include "io/save.h"
#include "numeric/rounding.h"
#include "tensor/trace.h"

namespace ulpscope {

struct ConvertRequest {
  std::string source;
  std::string output;
  // Empty keeps each tensor's own. Integer tensors, such as token ids, keep theirs beside floating-point ones.
  std::optional<Format> format;
  Rounding rounding;
  SaveOptions save;
};

// Returns what was written. Its notes count the values that the new format has no place for.
Trace convert_source(const ConvertRequest& request);

}  // namespace ulpscope
