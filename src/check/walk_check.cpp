#include "check/walk_check.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "check/judge.h"
#include "check/recorded/diff.h"
#include "explain/causes/lossy.h"
#include "explain/causes/search.h"
#include "explain/examine.h"
#include "explain/next_step.h"
#include "measure/printed.h"
#include "measure/reconcile.h"
#include "measure/statistics.h"
#include "noise/history.h"
#include "noise/walk.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// However noisy a stage is, an error is never put down to rounding for being large.
constexpr double kLargestRoundingShare = 0.01;

// The walk that judges each dumped stage as it comes to it, and then goes on from the port's values.
class CheckWalk : public Walk {
 public:
  CheckWalk(const GraphModel& model, Port& port, History& history, const CheckOptions& options)
      : Walk(model.graph(), history.traits(), history.precision()),
        model_(model),
        port_(port),
        options_(options),
        history_(history),
        search_(graph(), !port.has_known_arithmetic()) {}

  Report check(std::span<const Array> inputs) {
    std::vector<ValueId> wanted;
    for (const Pair& pair : port_.pairing().pairs) {
      wanted.push_back(model_.value_of(pair.reference));
      waiting_[wanted.back()] = &pair;
    }
    std::vector<Ensemble> known(inputs.size());
    for (const GraphInput& input : graph().inputs) known[input.value] = stored(input.value, inputs[input.value]);
    std::string obstacle = "It lies in a branch that the model does not take on these inputs.";
    try {
      run(std::move(known), wanted);
    } catch (const Error& error) {
      // A wrong size or index from the port can stop the model. What was found until then still stands.
      if (!has_anchored_a_fault_) throw;
      obstacle = fmt::format("The model cannot go on from the port's values: {}", error.what());
    }
    for (const ValueId id : wanted) {
      if (waiting_.contains(id)) begin_stage(*waiting_[id]).notes.push_back(obstacle);
    }
    add_guesses(guesses_, report_);
    return std::move(report_);
  }

 protected:
  std::vector<Ensemble> compute(const Node& node, std::span<Ensemble> operands) override {
    std::vector<Ensemble> results = Walk::compute(node, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != kNoValue) history_.remember(node.outputs[i], results[i].exact);
    }
    return results;
  }

  void advanced(double share_done) override {
    if (options_.progress) options_.progress(share_done);
  }

  void observe(ValueId id, Ensemble& value) override {
    const Pair& pair = *waiting_.at(id);
    waiting_.erase(id);
    Stage& stage = begin_stage(pair);
    const NamedTensor& dumped = port_.trace().entries[pair.port];
    const Reconciled tensors = with_context("stage " + quote(stage.name),
                                            [&] { return reconcile(reference_for(id, value.exact, dumped), dumped); });
    guesses_.back() = tensors.guesses;
    stage.shape = value.exact.shape();
    if (!tensors.shapes_agree()) {
      stage.evidence.add(Fault::shape);
      const Tensor reference = value.exact.to_tensor();
      if (reference.size() == tensors.port.size()) stage.statistics = measure(reference, tensors.port);
      return examine(reference, tensors.port, {.picture = options_.compare.pictures}, stage);
    }

    const Grid grid = dump_grid(id, value.exact, tensors.port.format());
    const Tensor port = without_printing_error(tensors.port, tensors.port_printing, value.exact.to_tensor());
    judge_and_explain(pair, {id, value, port, grid, history_.traits()[id].may_be_masked}, stage);
    // A dump of a weight, a mask or an angle that passes is at best as good as the exact value. But the port's way out
    // of a tie holds for all that follows.
    const bool differs = stage.differs();
    const bool broke_a_tie = !value.exact.is_float() && stage.verdict() != Verdict::identical;
    if (!differs && !broke_a_tie && (history_.writer(id) == nullptr || !history_.is_data(id))) return;
    has_anchored_a_fault_ |= differs;
    const auto [digits, step] = tensors.port_printing;
    history_.anchor(id, tensors.port, digits > 0 ? coarser(grid, Grid::of_text(digits, step)) : grid);
    value = history_.anchored(id).value_or(value);
  }

 private:
  Stage& begin_stage(const Pair& pair) {
    const StageInfo& info = model_.stages()[pair.reference];
    const std::string& port_name = port_.trace().entries[pair.port].name;
    guesses_.emplace_back();
    return report_.stages.emplace_back(
        Stage{.name = info.name_like(port_name), .port_name = port_name, .paired_by = pair.by, .origin = info.origin});
  }

  // A headerless or printed dump is read with its partner's format as a hint, so that must be the one that the port
  // stores.
  NamedTensor reference_for(ValueId id, const Array& exact, const NamedTensor& dumped) const {
    if (!exact.is_float() || (!dumped.headerless && dumped.printed_digits == 0)) return {.tensor = exact.to_tensor()};
    const Format format = rounding_of(id).stored_format(exact.declared());
    const Array wide = exact.as(Element::f64);
    return {.tensor = Tensor::from_values(format, exact.shape(), wide.values<double>(), {.saturate = true})};
  }

  Grid dump_grid(ValueId id, const Array& exact, Format dumped_as) const {
    if (!exact.is_float()) return {};
    const Grid grid = rounding_of(id).stored_grid(exact.declared());
    return is_float(dumped_as) ? coarser(grid, Grid::of(dumped_as)) : grid;
  }

  void judge_and_explain(const Pair& pair, const Comparison& comparison, Stage& stage) {
    const ValueId id = comparison.id;
    const Array& exact = comparison.value.exact;
    auto evidence = exact.is_float() ? judge_floats(comparison, stage) : std::nullopt;
    const Tensor reference = exact.is_float() ? exact.to_tensor() : judge_integers(comparison, history_, stage);
    if (evidence && stage.differs()) {
      port_.allow_for_own_rounding(pair, *evidence, stage);
    }
    if (stage.differs()) {
      ExamineOptions how{.picture = options_.compare.pictures};
      if (evidence) how.expected = Yardstick::given(evidence->spread.sigma().to_tensor());
      examine(evidence ? evidence->reference : reference, comparison.port, how, stage);
    }
    if (history_.writer(id) == nullptr) {
      if (!passes(stage.verdict()))
        stage.next_step = "This is an input or a weight. Compare how the port reads and prepares it.";
      return;
    }
    if (!evidence) return;
    if (stage.differs()) {
      const double relative = std::min(evidence->size.expected_error, kLargestRoundingShare);
      evidence->spread.allow_for(evidence->port.values<double>(), relative);
    }
    const Trial trial(history_, id, *evidence, comparison.grid);
    explain(trial, pair, stage);
    history_.release(trial.region().sources);
  }

  void explain(const Trial& trial, const Pair& pair, Stage& stage) {
    bool is_explained = false;
    if (options_.finds_causes && stage.differs()) {
      // The whole that a part was cut from has been searched.
      const auto search = [&] { return stage.paired_by == PairedBy::part || search_.examine_failing(trial, stage); };
      is_explained = port_.explain(trial, pair, stage, search);
      // Beside a cause that reproduces the port, a gain or an offset is at best its symptom.
      if (is_explained) std::erase_if(stage.patterns, [](const Finding& pattern) { return pattern.is_symptom; });
    } else if (options_.finds_causes) {
      search_.examine_passing(trial, stage);
      if (stage.causes.empty()) examine_unrounded(trial, port_.without_rounding(pair), stage);
      is_explained = !stage.causes.empty();
    }
    if (stage.verdict() == Verdict::undecided && trial.evidence().spread.unbounded_count() == 0) tighten(trial, stage);
    if (stage.verdict() != Verdict::differs) port_.tighten(trial, pair, stage);
    if (passes(stage.verdict()) || is_explained || !stage.next_step.empty()) return;
    stage.next_step = port_.next_step(pair, stage);
    if (stage.next_step.empty()) stage.next_step = next_step_for_dump(trial, stage);
  }

  std::string next_step_for_dump(const Trial& trial, const Stage& stage) const {
    const std::string middle = best_value_to_dump(model_, history_, trial.region());
    if (stage.verdict() == Verdict::undecided) {
      return middle.empty() ? "Rounding is too coarse here to rule out a fault. Run the port in f32."
                            : fmt::format(
                                  "Too much rounding lies before this stage to rule out a fault. Dump more "
                                  "stages, {} first, or run the port in f32.",
                                  middle);
    }
    return middle.empty()
               ? fmt::format("Look at the port's {} here: the stages that it reads were taken from the port.",
                             history_.writer(trial.stage())->operation())
               : fmt::format("Dump {} too. It lies about halfway between this stage and the dumped ones before it.",
                             middle);
  }

  static void tighten(const Trial& trial, Stage& stage) {
    const auto bound = bound_by_emulation(trial);
    if (!bound || *bound > policy::kWeakestPass) return;
    stage.evidence.sizes[0].ruled_out = *bound;
    stage.notes.emplace_back("The port rounds as an emulation of its precision does, and the bound comes from that.");
  }

  const GraphModel& model_;
  Port& port_;
  const CheckOptions& options_;
  History& history_;
  CauseSearch search_;
  std::unordered_map<ValueId, const Pair*> waiting_;
  bool has_anchored_a_fault_ = false;
  Report report_;
  // For each stage of the report.
  std::vector<std::vector<std::string>> guesses_;
};

}  // namespace

Report walk_check(const Bound<GraphModel>& reference, Port& port, const Precision& precision,
                  const CheckOptions& options) {
  const std::vector<Array> inputs = reference.model->bind(reference.inputs);
  History history(reference.model->graph(), inputs, precision);
  Report report = CheckWalk(*reference.model, port, history, options).check(inputs);
  report.rule = fmt::format("{} rounding", precision_text(precision));
  report.reanchored = true;
  report.unpaired = port.pairing().unpaired;
  report.guesses.insert(report.guesses.begin(), port.pairing().guesses.begin(), port.pairing().guesses.end());
  for (Stage& stage : report.stages) stage.precision = precision_text(precision);
  // An empty stage, such as a cache at the first token, stands in nobody's way. But those alone are no evidence.
  const auto is_empty = [](const Stage& stage) { return passes(stage.verdict()) && element_count(stage.shape) == 0; };
  if (std::ranges::all_of(report.stages, is_empty)) {
    for (Stage& stage : report.stages) {
      stage.doubt(Doubt::untestable, "Every stage is empty. Use inputs that have elements.");
    }
  }
  return report;
}

}  // namespace ulpscope
