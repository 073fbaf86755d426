#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/model.h"
#include "check/options.h"
#include "verdict/report.h"

namespace ulpscope {

struct CheckRequest {
  ModelRequest reference;
  // A SOURCE, or a MODEL. A MODEL with no inputs of its own takes the reference's.
  ModelRequest port;
  // If set, this is the port, and `port` only names it.
  std::shared_ptr<const Trace> port_in_memory;
  CheckOptions options;
  // A SOURCE with the port's own weights, which then go into the reference.
  std::optional<Source> weights;
  // The folder to write the first failing stage to.
  std::optional<std::string> reproducer;
};

// Loads both sides, and checks one against the other.
Report check_port(const CheckRequest& request);

}  // namespace ulpscope
