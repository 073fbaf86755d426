#pragma once

#include <functional>
#include <span>

#include "compare/pairing.h"
#include "compare/report.h"
#include "graph/graph_model.h"
#include "numeric/precision.h"
#include "tensor/trace.h"

namespace ulpscope {

// A model, its inputs, and a port's dump whose entries are paired with the model's stages.
struct CheckSubject {
  const GraphModel& model;
  std::span<const Tensor> inputs;
  const Trace& port;
  const Pairing& pairing;
};

struct CheckOptions {
  bool finds_causes = true;
  // Whether stages that differ get an ErrorPicture.
  bool pictures = false;
  // Told the share of each walk that is done. May be empty.
  std::function<void(double)> progress;
};

// Says for each paired stage whether rounding in `precision` explains the port, given the port's own earlier stages.
// docs/verdict.md has the method. The report is concluded.
Report check_at(const CheckSubject& subject, const Precision& precision, const CheckOptions& options);

}  // namespace ulpscope
