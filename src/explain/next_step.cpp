#include "explain/next_step.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/operator.h"

namespace ulpscope {

namespace {

// Names a stage as the model's author knows it. An exporter's own names, such as val_15, mean nothing to anyone.
std::string value_text(const StageInfo& stage) {
  if (!stage.aliases.empty()) return quote(stage.aliases.front());
  return stage.origin.empty() ? quote(stage.name)
                              : fmt::format("the result of {} at {}", stage.operation, stage.origin);
}

// Names the value that, if it were dumped too, would best split a stage's region in two. The result is empty if the
// region has only one rounding step.
std::string best_value_to_dump(const GraphModel& model, const History& history, const Subgraph& region) {
  std::vector<const Node*> steps;
  for (const Node& node : region.graph.nodes) {
    const ValueId result = node.outputs[0] == kNoValue ? kNoValue : region.sources[node.outputs[0]];
    if (history.is_data(result) && history.is_float(result)) steps.push_back(history.writer(result));
  }
  std::ranges::sort(steps);
  const auto computes = [](const Node* node) { return node->op->role != Role::movement; };
  const auto total = static_cast<double>(std::ranges::count_if(steps, computes));

  std::string best;
  double best_cost = 0;
  double done = 0;
  for (const Node* step : steps) {
    done += computes(step) ? 1 : 0;
    const StageInfo* stage = model.stage_of(step->outputs[0]);
    if (stage == nullptr || done == 0 || done == total) continue;
    // The best value is near the middle, and is the result of one or more modules, since a port is likely to have that
    // at hand.
    const double cost = std::abs(done / total - 0.5) -
                        0.15 * static_cast<double>(std::min<size_t>(stage->aliases.size(), 2)) +
                        (stage->aliases.empty() && stage->origin.empty() ? 1 : 0);
    if (!best.empty() && cost >= best_cost) continue;
    best = value_text(*stage);
    best_cost = cost;
  }
  return best;
}

}  // namespace

std::string next_step_for_dump(const GraphModel& model, const Trial& trial, const Stage& stage) {
  const std::string middle = best_value_to_dump(model, trial.history(), trial.region());
  if (stage.differs()) {
    return middle.empty()
               ? fmt::format("Look at the port's {} here: the stages that it reads were taken from the port.",
                             trial.history().writer(trial.stage())->operation())
               : fmt::format("Dump {} too. It lies about halfway between this stage and the dumped ones before it.",
                             middle);
  }
  const MeasuredStage& measured = trial.measured();
  const int computed_bits = measured.spread.ensemble().lineage.fraction_bits;
  const int f32_bits = info(Format::f32).fraction_bits;
  if (computed_bits >= f32_bits && (measured.printed || trial.grid().fraction_bits < f32_bits)) {
    return kMoreDigits;
  }
  const std::string_view remedy =
      computed_bits < f32_bits ? "run the port in f32" : "use inputs on which the model is better conditioned";
  if (middle.empty()) return fmt::format("Rounding is too coarse here to rule out a fault. To see more, {}.", remedy);
  return fmt::format("Too much rounding lies before this stage to rule out a fault. Dump more stages, {} first, or {}.",
                     middle, remedy);
}

}  // namespace ulpscope
