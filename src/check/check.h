#pragma once

#include <functional>
#include <span>

#include "graph/graph_model.h"
#include "numeric/precision.h"
#include "pairing/pairing.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

// A model, its inputs, and a port's dump whose entries are paired with the model's stages.
struct CheckSubject {
  const GraphModel& model;
  std::span<const Tensor> inputs;
  const Trace& port;
  const Pairing& pairing;
};

class Trial;
struct StageEvidence;

// What can be learned of a port that can be run again, and not of a dump.
class PortInsight {
 public:
  virtual ~PortInsight() = default;

  // For a stage that differs: judges it again, if the port has slight roundings that the model's graph does not show.
  virtual void allow_for_own_rounding(const Pair& pair, StageEvidence& evidence, Stage& stage) = 0;
  // For a stage that still differs. Returns, as `search_model` does, whether the causes leave nothing but rounding.
  virtual bool explain(const Trial& trial, const Pair& pair, Stage& stage, FunctionRef<bool()> search_model) = 0;
  // A stage from the port's own earlier ones, with nothing rounded on the way. Empty where that would be costly.
  virtual Array without_rounding(const Pair& pair) const = 0;
  // For a stage that does not differ: if its bound is weak and a tight one can be had, passes it with that.
  virtual void tighten(const Trial& trial, const Pair& pair, Stage& stage) = 0;
  // For a stage that has neither passed nor been explained.
  virtual std::string next_step(const Pair& pair, const Stage& stage) const = 0;
};

struct CheckOptions {
  bool finds_causes = true;
  // Whether stages that differ get an ErrorPicture.
  bool pictures = false;
  // Told the share of each walk that is done. May be empty.
  std::function<void(double)> progress;
  // May be null.
  PortInsight* insight = nullptr;
};

// Says for each paired stage whether rounding in `precision` explains the port, given the port's own earlier stages.
// docs/verdict.md has the method. The report is concluded.
Report check_at(const CheckSubject& subject, const Precision& precision, const CheckOptions& options);

}  // namespace ulpscope
