#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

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

// Loads both sides, and checks one against the other in each case. The cases differ only in their inputs and dumps, so
// each model, and the port's weights, are loaded once.
std::vector<Report> check_cases(std::span<const CheckRequest> cases);

}  // namespace ulpscope
