#include "check/port.h"

#include "check/infer_precision.h"
#include "check/reference.h"
#include "check/walk_check.h"
#include "pairing/parts.h"
#include "pairing/repeats.h"

namespace ulpscope {

void Port::pair_with(Reference& reference, const CheckOptions& options) {
  const auto tokens = is_dump() ? reference.tokens() : std::nullopt;
  const auto joining = tokens ? join_passes(*tokens, reference.stages(), trace_) : std::nullopt;
  if (is_dump()) merge_repeated_results(reference.stages(), trace_);
  pairing_ = reference.pair(*this, options);
  if (joining) pairing_.guesses.insert(pairing_.guesses.begin(), *joining);
  pair_parts(reference.stages(), trace_, pairing_);
}

Report Port::measure_rounding(const Bound<GraphModel>& reference, const CheckOptions& options) {
  return options.precision ? walk_check(reference, *this, *options.precision, options)
                           : walk_check_inferring_precision(reference, *this, options);
}

DevicePort::DevicePort(const Bound<Model>& port, Trace provenance, FunctionRef<DeviceFindings()> findings)
    : Port(std::move(provenance)) {
  const std::vector<StageInfo>& stages = port.model->stages();
  port.run(
      Precision::declared(), [&](size_t stage) { return stages[stage].is_computed(); },
      [&](size_t stage, const Tensor& value) {
        trace_.entries.push_back({stages[stage].name, value});
        candidates_.push_back(candidate_of(stages[stage]));
      });
  findings_ = findings();
}

Side DevicePort::side() const {
  Side side = Port::side();
  side.candidates = candidates_;
  return side;
}

Precision DevicePort::amended(Precision precision) const {
  if (!findings_.inexact_operators.empty())
    precision.overrides.push_back({.operators = findings_.inexact_operators, .settings = {{"functions", "wgsl"}}});
  return precision;
}

// Values that agree on this device prove nothing if another may give others.
void DevicePort::add_doubts(Report& report) const {
  if (findings_.doubts.empty()) return;
  report.notes.insert(report.notes.begin(), findings_.doubts.begin(), findings_.doubts.end());
  report.reservations.push_back({Doubt::device, "another device may give other values", "Do as the first note says."});
}

}  // namespace ulpscope
