#pragma once

#include <optional>

#include "base/progress.h"
#include "check/recorded/diff.h"
#include "numeric/precision.h"

namespace ulpscope {

struct CheckOptions {
  CompareOptions compare;
  // With InferredRule in `compare`, the limits are derived: from this precision, or else from one that the port shows.
  std::optional<Precision> precision;
  bool finds_causes = true;
  // Whether re-anchored stages are also measured against the model's own run, which saved limits are applied to.
  bool measures_inherited_errors = false;
  // Receives the fraction of each pass over the model that is done. It may be empty.
  Progress progress;
};

}  // namespace ulpscope
