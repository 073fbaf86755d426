#include "check/converted/audit.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "noise/grid.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// Returns the port's outputs with the `restored` constants put back, and with no result rounded.
std::vector<Array> outputs_with(const GraphRun& port, std::span<const ChangedConstant> restored) {
  const Graph& graph = port.graph();
  std::vector<Array> inputs(graph.values.size());
  for (const GraphInput& input : graph.inputs) inputs[input.value] = port.givens[input.value];
  PartialGraph whole(port, graph.outputs, [&](ValueId id) { return inputs[id]; });
  restore_originals(whole, restored);
  std::vector<Array> outputs(graph.outputs.size());
  Context context(Element::f32);
  whole.run(context, [&](ValueId id, const Array& value) {
    outputs[std::ranges::find(graph.outputs, id) - graph.outputs.begin()] = value;
  });
  return outputs;
}

// Returns the widest gap at an output that restoring the constants moves by more than rounding, and not away from the
// model's output. Returns 0 if there is no such output.
double gap_that_matters(const GraphRun& reference, std::span<const Array> converted, std::span<const Array> restored) {
  const auto gap_to_model = [&](const Array& output) {
    double least = kInfinity;
    for (const Array& model : reference.outputs) least = std::min(least, gap_between(model, output));
    return least;
  };
  double widest = 0;
  for (size_t i = 0; i < converted.size(); ++i) {
    const double gap = converted[i] ? widest_gap(converted[i], restored[i]) : 0;
    if (gap > policy::kHarmlessRoundoffs * Grid::of(Format::f16).roundoff() &&
        gap_to_model(restored[i]) <= gap_to_model(converted[i])) {
      widest = std::max(widest, gap);
    }
  }
  return widest;
}

void note_as_harmless(std::span<const SuspectConstant> suspects, Report& report) {
  using enum ChangedConstant::How;
  for (const auto how : {raised, vanished, infinite}) {
    const auto is_so = [&](const SuspectConstant& suspect) { return suspect.constant.how == how; };
    const auto count = std::ranges::count_if(suspects, is_so);
    if (count == 0) continue;
    report.notes.push_back(fmt::format("{}{}. On these inputs, that moves no output by more than rounding",
                                       std::ranges::find_if(suspects, is_so)->constant.description,
                                       count == 1 ? "" : fmt::format("; and so for {} more", count - 1)));
  }
}

// Returns null if the value is not an output.
const Array* output_of(const GraphRun& graph_run, ValueId id) {
  const auto found = std::ranges::find(graph_run.graph().outputs, id);
  return found == graph_run.graph().outputs.end() ? nullptr
                                                  : &graph_run.outputs[found - graph_run.graph().outputs.begin()];
}

}  // namespace

void audit_constants(const GraphRun& reference, const GraphRun& port, std::span<const ChangedConstant> named,
                     std::span<const SuspectConstant> suspects, Report& report) {
  if (suspects.empty()) return;
  const std::vector<Array> converted = outputs_with(port, named);
  const auto gap_with_first = [&](size_t count) {
    std::vector<ChangedConstant> restored(named.begin(), named.end());
    for (const SuspectConstant& suspect : suspects.first(count)) restored.push_back(suspect.constant);
    return gap_that_matters(reference, converted, outputs_with(port, restored));
  };
  const double gap = gap_with_first(suspects.size());
  if (gap == 0) return note_as_harmless(suspects, report);

  // Bisection finds the first suspect that moves an output when it is restored together with those before it.
  size_t low = 0;
  for (size_t high = suspects.size() - 1; low < high;) {
    const size_t middle = (low + high) / 2;
    if (gap_with_first(middle + 1) > 0) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  const auto stage = std::ranges::find(report.stages, suspects[low].stage, &Stage::port_name);
  Finding cause = suspects[low].constant.finding(
      fmt::format("Later operations magnify that: undoing {} moves an output by up to {:.3g}%.",
                  suspects.size() == 1 ? "it" : "such changes", 100 * gap));
  if (stage == report.stages.end()) {
    report.notes.push_back(cause.detail);
    report.reservations.push_back({Doubt::magnified, "a changed constant moves an output", ""});
    return;
  }
  stage->evidence.add(Fault::cause);
  stage->next_step.clear();
  stage->causes.push_back(std::move(cause));
}

void weigh_outputs(const GraphRun& reference, const GraphRun& port, const PairedRun& run, Report& report) {
  struct Drift {
    std::string_view name;
    double rounded = -1;
    double unrounded = 0;
  };
  Drift worst;
  for (const Pair& pair : run.pairing.pairs) {
    const Array* ours = output_of(reference, reference.model.value_of(pair.reference));
    const bool is_whole = pair.port < run.sources.size() && run.sources[pair.port].size() == 1;
    const Array* theirs = is_whole ? output_of(port, run.sources[pair.port][0]) : nullptr;
    if (ours == nullptr || theirs == nullptr || !ours->is_float() || ours->size() != theirs->size()) continue;
    const double gap = gap_between(*ours, Array::from(run.trace.entries[pair.port].tensor));
    if (gap > worst.rounded) worst = {reference.model.stages()[pair.reference].name, gap, gap_between(*ours, *theirs)};
  }
  if (worst.rounded < 0) return;
  if (info(port.narrowest).bits <= 16) {
    report.notes.push_back(
        fmt::format("from end to end, {} is off by {:.1e} of its size, and by {:.1e} if only the constants are rounded",
                    quote(worst.name), worst.rounded, worst.unrounded));
  }
  if (!passes(report.verdict()) || worst.rounded <= policy::kWeakestPass) return;
  const std::string next_step = fmt::format(
      "Each stage is within rounding of its own inputs, but the model magnifies that until {} is off by {:.0f}%. "
      "`ulpscope run` on the port lists the operations that underflow; keep those in f32.",
      quote(worst.name), 100 * worst.rounded);
  report.reservations.push_back({Doubt::magnified, "the model magnifies their rounding", next_step});
  const auto stage = std::ranges::find(report.stages, worst.name, &Stage::name);
  if (stage != report.stages.end()) stage->doubt(Doubt::magnified, next_step);
}

}  // namespace ulpscope
