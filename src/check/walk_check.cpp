#include "check/walk_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "check/allowances.h"
#include "check/stage_check.h"
#include "check/unreached_weights.h"
#include "explain/examine.h"
#include "graph/emulation.h"
#include "graph/operator.h"
#include "graph/schedule.h"
#include "measure/reconcile.h"
#include "measure/statistics.h"
#include "noise/walk.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// Choices that follow each other come to light one after another, and each round costs a walk to the stage.
constexpr int kMostBranchRounds = 4;

// The walk that measures each dumped stage as it comes to it, and then goes on from the port's values. When a stage
// shows that the port took another branch, it starts again from the stages that it has anchored.
class CheckWalk : public Walk {
 public:
  CheckWalk(const Bound<GraphModel>& reference, Port& port, History& history, const CheckOptions& options)
      : Walk(reference.model->graph(), history.traits(), history.precision(), history.branch()),
        state_{*reference.model,
               port,
               options,
               history,
               CauseSearch(graph(), !port.has_known_arithmetic(), options.progress),
               Tokens::among(*reference.model, reference.inputs)},
        history_(history),
        unreached_(history) {}

  Report check(std::span<const Array> inputs) {
    std::vector<ValueId> wanted;
    for (const Pair& pair : state_.port.pairing().pairs) {
      wanted.push_back(state_.model.value_of(pair.reference));
      waiting_[wanted.back()] = &pair;
    }
    std::string obstacle = "It lies in a branch that the model does not take on these inputs.";
    try {
      while (std::exchange(must_walk_, false)) {
        std::erase_if(wanted, [&](ValueId id) { return !waiting_.contains(id); });
        history_.forget_results();
        run(known_for(wanted, inputs), wanted);
      }
    } catch (const Error& error) {
      // A wrong size or index from the port can stop the model. What was found until then still stands.
      if (!has_anchored_a_fault_ && !graph().holds_for_one_branch) throw;
      obstacle = fmt::format("The model cannot go on from the port's values: {}", error.what());
    }
    for (const ValueId id : wanted) {
      if (!waiting_.contains(id)) continue;
      report_.stages.push_back(blank_stage(*waiting_[id]));
      report_.stages.back().notes.push_back(obstacle);
    }
    if (graph().holds_for_one_branch) report_outcomes();
    add_guesses(guesses_, report_);
    report_.coverage = {unreached_.slices(), state_.tokens ? state_.tokens->count() : 0};
    return std::move(report_);
  }

 protected:
  std::vector<Ensemble> compute(const Node& node, std::span<Ensemble> operands) override {
    unreached_.see(node, operands);
    std::vector<Ensemble> results = Walk::compute(node, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id != kNoValue && !history_.is_anchor(id)) history_.remember(id, results[i].exact);
      const bool chooses = node.is(Family::ranking) || node.is(Family::comparison);
      if (graph().holds_for_one_branch && chooses && id != kNoValue && !results[i].exact.is_float())
        outcomes_[id] = results[i].exact;
    }
    return results;
  }

  void advanced(double fraction_done) override {
    if (state_.options.progress) state_.options.progress(fraction_done, "checking");
  }

  void observe(ValueId id, Ensemble& value) override {
    const Pair& pair = *waiting_.at(id);
    Stage stage = blank_stage(pair);
    stage.shape = value.exact.shape();
    const NamedTensor& dumped = state_.port.trace().entries[pair.port];
    const Reconciled tensors = with_context("stage " + quote(stage.name),
                                            [&] { return reconcile(reference_for(id, value.exact, dumped), dumped); });
    if (tensors.shapes_agree()) {
      const StageComparison comparison = comparison_of(id, value, tensors);
      StageCheck check(state_, pair, comparison, stage);
      const bool has_moved = ++rounds_[id] <= kMostBranchRounds && check.follow_choices();
      if (has_moved || check.give_up_steps()) {
        if (!has_moved) rounds_[id] = kMostBranchRounds;
        must_walk_ = true;
        return stop();
      }
      check.finish();
      if (stage.differs() && !history_.branch().empty()) {
        allow_for_other_iterations(history_, history_.region(id, Rewrite(graph())), stage);
        // One iteration of a loop more or fewer looks just like a step that is doubled or left out.
        if (!stage.differs()) stage.causes.clear();
      }
      if (dumped.is_kernel_result && state_.options.precision)
        check_type(id, value.exact, dumped.tensor.format(), stage);
      if (!stage.differs()) vouch_for_earlier_stages(id);
      go_on_from(id, comparison, stage, value);
    } else {
      check_shape(id, value.exact.to_tensor(), tensors.port, stage);
    }
    waiting_.erase(id);
    guesses_.push_back(tensors.guesses);
    report_.stages.push_back(std::move(stage));
  }

 private:
  // Returns the inputs, and the anchored values that are read in computing the wanted stages.
  std::vector<Ensemble> known_for(std::span<const ValueId> wanted, std::span<const Array> inputs) const {
    std::vector<Ensemble> known(inputs.size());
    for (const GraphInput& input : graph().inputs) known[input.value] = stored(input.value, inputs[input.value]);
    const auto take_anchor = [&](ValueId id) {
      if (id != kNoValue && history_.is_anchor(id)) known[id] = *history_.anchored(id);
    };
    for (const ScheduledNode& step :
         schedule(graph(), wanted, [&](ValueId id) { return known[id] || history_.is_anchor(id); })) {
      std::ranges::for_each(step.last_uses, take_anchor);
    }
    return known;
  }

  void report_outcomes() {
    for (const auto& [id, outcomes] : outcomes_)
      report_.outcomes.emplace_back(graph().values[id].name, outcomes.to_tensor());
  }

  Stage blank_stage(const Pair& pair) const {
    const StageInfo& info = state_.model.stages()[pair.reference];
    const std::string& port_name = state_.port.trace().entries[pair.port].name;
    return {.name = info.name_like(port_name), .port_name = port_name, .paired_by = pair.by, .origin = info.origin};
  }

  // A headerless or printed dump is read with its partner's format as a hint, so that must be the one that the port
  // stores.
  NamedTensor reference_for(ValueId id, const Array& exact, const NamedTensor& dumped) const {
    if (!exact.is_float() || (!dumped.headerless && dumped.printed_digits == 0)) return {.tensor = exact.to_tensor()};
    const Format format = rounding_of(id).stored_format(exact.declared());
    const Array wide = exact.as(Element::f64);
    return {.tensor = Tensor::from_values(format, exact.shape(), wide.values<double>(), {.saturate = true})};
  }

  StageComparison comparison_of(ValueId id, const Ensemble& value, const Reconciled& tensors) const {
    StageComparison comparison{value, tensors.port, tensors.port_printing};
    if (!value.exact.is_float()) return comparison;
    const NodeRounding rounding = rounding_of(id);
    const Format dumped_as = tensors.port.format();
    comparison.grid = rounding.stored_grid(value.exact.declared());
    if (is_float(dumped_as)) comparison.grid = coarser(comparison.grid, Grid::of(dumped_as));
    comparison.may_be_masked = history_.traits()[id].may_be_masked;
    comparison.is_exact = !value.is_noisy() && history_.is_data(id) && tensors.port_printing.digits == 0 &&
                          holds_exactly(rounding.stored_format(value.exact.declared()), value.exact) &&
                          holds_exactly(dumped_as, value.exact);
    return comparison;
  }

  void check_shape(ValueId id, const Tensor& reference, const Tensor& port, Stage& stage) {
    stage.evidence.add(Fault::shape);
    if (!history_.branch().empty()) allow_for_other_shapes(history_, history_.region(id, Rewrite(graph())), stage);
    if (reference.size() == port.size()) stage.statistics = measure(reference, port);
    examine(reference, port, {.picture = state_.options.compare.pictures}, stage);
  }

  // A dump may be a rounded copy, but what a kernel returns is what its callers get.
  void check_type(ValueId id, const Array& exact, Format returned, Stage& stage) const {
    const Format stated = rounding_of(id).stored_format(exact.declared());
    if (!exact.is_float() || (is_float(returned) && info(returned).fraction_bits >= info(stated).fraction_bits)) return;
    // A model that ends in a cast asks for that type.
    if (returned == exact.declared() && history_.writer(id) != nullptr && history_.writer(id)->is(Family::cast)) return;
    stage.evidence.add(Fault::coarse_type);
    stage.patterns.insert(
        stage.patterns.begin(),
        {"coarse_type", fmt::format("The port returns {}, which is coarser than the {} of its stated precision.",
                                    name_of(returned), name_of(stated))});
    stage.next_step = fmt::format("Return {}. If {} is meant, state it as the precision's storage.", name_of(stated),
                                  name_of(returned));
  }

  // Passes the earlier stages that were too noisy to pass by themselves. They were not anchored, so the test of stage
  // `id` has covered them as if they had not been dumped.
  void vouch_for_earlier_stages(ValueId id) {
    if (unanchored_.empty()) return;
    for (const ValueId source : history_.region(id, Rewrite(graph())).sources) {
      const auto earlier = unanchored_.find(source);
      if (earlier == unanchored_.end()) continue;
      Stage& stage = report_.stages[earlier->second];
      unanchored_.erase(earlier);
      Evidence bypassed = stage.evidence;
      bypassed.doubts.erase(Doubt::untestable);
      bypassed.doubts.erase(Doubt::open_choice);
      for (SizeTest& size : bypassed.sizes) size.is_bypassed = true;
      if (!passes(decide(bypassed))) continue;
      stage.evidence = std::move(bypassed);
      stage.next_step.clear();
      stage.notes.emplace_back(
          "This stage rules out too little by itself, so later ones were measured from the stages before it.");
    }
  }

  // A row's maximum equals one of its elements, whatever the rounding. Anchoring the maximum alone would break that
  // equality.
  bool is_extreme_of_shared_value(ValueId id) const {
    const Node* writer = history_.writer(id);
    while (writer != nullptr && writer->is(Family::rearrangement)) writer = history_.writer(writer->inputs[0]);
    if (writer == nullptr || !writer->is_any_of({"ReduceMax", "ReduceMin"})) return false;
    const auto reads_it = [&](const Node& node) { return std::ranges::count(node.inputs, writer->inputs[0]) > 0; };
    return std::ranges::count_if(graph().nodes, reads_it) > 1;
  }

  void go_on_from(ValueId id, const StageComparison& comparison, const Stage& stage, Ensemble& value) {
    const Verdict verdict = stage.verdict();
    // Values that were excused and not verified must not be carried on.
    if (verdict == Verdict::undecided) {
      if (std::ranges::count(graph().outputs, id) == 0) unanchored_[id] = report_.stages.size();
      state_.passed_over.insert(id);
      return;
    }
    // A dump of a weight, a mask, an angle or an exact value that passes is at best as good as the model's. But the
    // port's outcome of a tie holds for all that follows.
    const bool is_specific_to_port = value.exact.is_float()
                                         ? value.is_noisy() && history_.writer(id) != nullptr && history_.is_data(id)
                                         : history_.is_data(id) || verdict != Verdict::identical;
    const bool settles_choices = !value.is_noisy() && stage.choices.open > 0;
    if (verdict != Verdict::differs && ((!is_specific_to_port && !settles_choices) || is_extreme_of_shared_value(id)))
      return;
    has_anchored_a_fault_ |= verdict == Verdict::differs;
    const auto [digits, step] = comparison.printing;
    Grid grid = digits > 0 ? coarser(comparison.grid, Grid::of_text(digits, step)) : comparison.grid;
    grid.is_exact_on_grid = comparison.is_exact;
    grid.may_hide_differences = true;
    history_.anchor(id, comparison.port, grid, comparison.may_be_masked && (value.mask || verdict == Verdict::differs));
    if (!history_.readers(id).empty() || !value.exact.is_float()) value = history_.anchored(id).value_or(value);
    if (outcomes_.contains(id)) outcomes_[id] = value.exact;
  }

  WalkState state_;
  History& history_;
  UnreachedWeights unreached_;
  std::unordered_map<ValueId, const Pair*> waiting_;
  // How often each stage has been measured.
  std::unordered_map<ValueId, int> rounds_;
  // The inner stages that are undecided, with their places in the report.
  std::unordered_map<ValueId, size_t> unanchored_;
  // The outcomes of the choices, for Report::outcomes.
  std::map<ValueId, Array> outcomes_;
  bool must_walk_ = true;
  bool has_anchored_a_fault_ = false;
  Report report_;
  // What was guessed about each stage of the report.
  std::vector<std::vector<std::string>> guesses_;
};

// A format of two bits rounds most values to zero, so its rounding error is as large as any fault.
void require_enough_bits(const Arithmetic& arithmetic) {
  for (const auto format : {arithmetic.storage, arithmetic.operands, arithmetic.activations, arithmetic.cache}) {
    if (format && info(*format).bits <= 2)
      fail(
          "{} is too coarse to derive limits from. Give such weights with --weights, or compare with `run` by --exact.",
          name_of(*format));
  }
}

// A pass under a precision that is coarser than the port's own rules out less than it could.
void note_finer_precision(const Precision& precision, Report& report) {
  const int stated_bits = info(precision.base.stored_format(Format::f32)).fraction_bits;
  const Format operands = precision.base.activations.value_or(precision.base.operand_format(Format::f32));
  const int operand_bits = info(operands).fraction_bits;
  double rms_z = 0;
  int used_bits = 0;
  for (const Stage& stage : report.stages) {
    if (stage.size() == nullptr) continue;
    rms_z = std::max(rms_z, stage.size()->rms_z);
    used_bits = std::max(used_bits, stage.statistics->port_fraction_bits);
  }
  const int f16_bits = info(Format::f16).fraction_bits;
  if (rms_z == 0 || std::min(stated_bits, operand_bits) > f16_bits) return;
  const bool looks_like_f32 = used_bits > f16_bits && rms_z < policy::kFinerPrecisionZ;
  const bool looks_like_f16 = used_bits > stated_bits && used_bits <= f16_bits &&
                              std::ldexp(rms_z, f16_bits - stated_bits) <= policy::kRmsLimit;
  if (!looks_like_f32 && !looks_like_f16) return;
  report.notes.push_back(
      fmt::format("the port's values are finer than {} makes them, and --precision {} would judge it more sharply",
                  precision_text(precision), looks_like_f32 ? "f32" : "f16"));
}

}  // namespace

Report walk_check(const Bound<GraphModel>& reference, Port& port, const Precision& precision,
                  const CheckOptions& options) {
  require_enough_bits(precision.base);
  require_weight_types(reference.model->graph(), precision);
  const std::vector<Array> inputs = reference.model->bind(reference.inputs);
  const Precision amended = port.amended(precision);
  History history(reference.model->graph(), inputs, amended);
  Report report = CheckWalk(reference, port, history, options).check(inputs);
  report.rule = fmt::format("{} rounding", precision_text(precision));
  report.reanchored = true;
  report.unpaired = port.pairing().unpaired;
  report.guesses.insert(report.guesses.begin(), port.pairing().guesses.begin(), port.pairing().guesses.end());
  for (Stage& stage : report.stages) stage.precision = precision_text(precision);
  if (options.precision) note_finer_precision(precision, report);
  // An empty stage, such as a cache at the first token, does not prevent a pass. But empty stages alone are no
  // evidence.
  const auto is_empty = [](const Stage& stage) { return passes(stage.verdict()) && element_count(stage.shape) == 0; };
  if (std::ranges::all_of(report.stages, is_empty)) {
    for (Stage& stage : report.stages)
      stage.doubt(Doubt::untestable, "Every stage is empty. Use inputs that have elements.");
  }
  return report;
}

}  // namespace ulpscope
