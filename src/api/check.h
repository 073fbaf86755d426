#pragma once

#include <functional>
#include <optional>
#include <string>

#include "api/model.h"
#include "check/recorded/diff.h"
#include "numeric/precision.h"
#include "verdict/report.h"

namespace ulpscope {

struct CheckRequest {
  ModelRequest reference;
  // A SOURCE, or a MODEL. A MODEL with no inputs of its own takes the reference's.
  ModelRequest port;
  // If set, this is the port, and `port` only names it.
  std::shared_ptr<const Trace> port_in_memory;
  // With InferredRule in `compare`, the limits are derived: from this precision, or else from one that the port shows.
  std::optional<Precision> precision;
  bool finds_causes = true;
  // Whether re-anchored stages are also measured against the model's own run, which saved limits are applied to.
  bool measures_inherited_errors = false;
  CompareOptions compare;
  // A SOURCE with the port's own weights, which then go into the reference.
  std::optional<Source> weights;
  // The folder to write the first failing stage to.
  std::optional<std::string> reproducer;
  // Told the share of each pass over the model that is done. May be empty.
  std::function<void(double)> progress;
};

Report check_port(const CheckRequest& request);

}  // namespace ulpscope
