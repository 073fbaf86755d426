#include "check/stage_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "check/allowances.h"
#include "explain/examine.h"
#include "explain/next_step.h"
#include "graph/operator.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// While a cause is sought, this fraction of the port's own error is the most that is put down to the cause's rounding.
constexpr double kLargestRoundingFraction = 0.01;

bool is_constant(const Array& values) {
  const double first = values.at(0);
  for (int64_t i = 1; i < values.size(); ++i) {
    if (values.at(i) != first) return false;
  }
  // A single number is as good a test as any, unless it is the zero that an idle kernel leaves.
  return values.is_float() ? values.size() > 1 || first == 0 : values.size() >= policy::kFewestConstant;
}

// Whether a softmax on the way turns the rounding of its scores into errors that are too large for a pass. Those errors
// are exponentials of the scores' own, so they have a long tail.
bool has_noisy_softmax(const Subgraph& region, const SizeTest& size) {
  const auto is_softmax = [](const Node& node) { return node.is(Family::softmax) || node.is("Attention"); };
  return (1 + size.rms_z_limit) * size.expected_of_signal > policy::kWeakestPass &&
         std::ranges::any_of(region.graph.nodes, is_softmax);
}

}  // namespace

StageCheck::StageCheck(WalkState& walk, const Pair& pair, const StageComparison& comparison, Stage& stage)
    : walk_(walk),
      history_(walk.history),
      pair_(pair),
      comparison_(comparison),
      stage_(stage),
      id_(walk.model.value_of(pair.reference)) {
  if (comparison.value.exact.is_float()) {
    measured_ = measure_floats(comparison, stage);
  } else {
    reference_ = measure_integers(comparison, {}, stage);
  }
}

const Subgraph& StageCheck::region() {
  if (!region_) region_ = history_.region(id_, Rewrite(history_.graph()));
  return *region_;
}

bool StageCheck::has_choices() { return !history_.branch().empty() && !history_.branch_in(region()).empty(); }

bool StageCheck::follow_choices() {
  if (!stage_.differs() || !has_choices()) return false;
  open_ = follow_port(history_, region(), comparison_.port.values(), measured_ ? measured_->spread.sigma() : Array());
  return open_->have_moved;
}

bool StageCheck::give_up_steps() {
  return stage_.differs() && has_choices() && forget_fitted_steps(history_, region());
}

void StageCheck::finish() {
  const bool is_computed = history_.writer(id_) != nullptr;
  const bool is_settled = !stage_.differs();
  if (!is_settled) take_second_looks();
  if (has_choices() && (is_settled || stage_.differs())) audit_choices();
  if (!stage_.differs()) doubt_if_untestable();
  if (stage_.differs() && stage_.statistics->unequal > 0) {
    ExamineOptions how{.picture = walk_.options.compare.pictures};
    if (measured_) how.expected = ErrorScale::given(measured_->spread.sigma().to_tensor());
    examine(measured_ ? measured_->reference : reference_, comparison_.port, how, stage_);
  }
  if (!is_computed && !passes(stage_.verdict())) {
    stage_.next_step = "This is an input or a weight. Compare how the port reads and prepares it.";
  }
  if (walk_.options.compare.pictures && is_computed && comparison_.value.exact.is_float())
    stage_.token_scores = token_scores();
  if (!is_computed || !measured_) return;
  if (stage_.differs()) {
    locate_by_token();
    measured_->spread.allow_for(measured_->port.values<double>(),
                                std::min(measured_->size.expected_error, kLargestRoundingFraction));
  }
  const Trial trial(history_, region(), *measured_, comparison_.grid);
  explain(trial);
  history_.release(region().sources);
}

void StageCheck::take_second_looks() {
  if (has_choices() && !open_) open_ = follow_port(history_, region(), {}, {});
  if (open_) stage_.choices.open = open_->count;
  if (open_ && open_->are_hidden && !measured_)
    reference_ = allow_for_hidden_choices(history_, region(), *open_, comparison_, stage_);
  if (!measured_) {
    if (!stage_.differs() || stage_.choices.open == 0) return;
    const std::vector<double> expected = reference_.values();
    const int64_t first = std::ranges::mismatch(expected, comparison_.port.values()).in1 - expected.begin();
    stage_.notes.push_back(fmt::format("No tie or near tie explains {} of the values, the first at {}.",
                                       stage_.statistics->unequal,
                                       shape_text(unravel(std::min(first, std::ssize(expected) - 1), stage_.shape))));
    return;
  }
  if (open_ && open_->are_hidden) allow_for_hidden_choices(history_, region(), *open_, *measured_, stage_);
  if (stage_.differs()) walk_.port.allow_for_own_rounding(pair_, *measured_, stage_);
  if (!stage_.differs() || history_.writer(id_) == nullptr) return;
  const Trial trial(history_, region(), *measured_, comparison_.grid);
  allow_for_absorbed_terms(trial, *measured_, stage_);
  if (stage_.differs()) allow_for_sequential_sum(trial, *measured_, stage_);
  const auto was_passed_over = [&](ValueId id) { return walk_.passed_over.contains(id); };
  const bool is_exponential = has_noisy_softmax(region(), measured_->size);
  if (stage_.differs() && (is_exponential || std::ranges::any_of(region().sources, was_passed_over)))
    allow_for_heavy_tails(is_exponential, *measured_, stage_);
}

void StageCheck::audit_choices() {
  const BranchAudit audit = audit_branch(history_, region());
  stage_.choices = {std::max(stage_.choices.open, audit.open), audit.flips.count, audit.flips.widest_margin};
  if (audit.open == 0 || stage_.differs()) return;
  // The port equals another branch, and not the exact result.
  stage_.evidence.agreement = Agreement::rounding;
  if (audit.is_biased) {
    stage_.evidence.add(Fault::biased_choices);
    stage_.notes.emplace_back("Rounding could turn any one of these choices, but not so many by such margins.");
    stage_.next_step =
        "Look at the scores that the choices are made on: their bias, their threshold, and the format that they are "
        "held in.";
  } else if (audit.is_unlikely) {
    stage_.doubt(Doubt::open_choice,
                 "Rounding can turn choices by such margins, but seldom does. Dump the values that they are made on, "
                 "or try other inputs.");
  } else if (audit.flips.are_overwhelming) {
    stage_.doubt(
        Doubt::open_choice,
        "The port overturns so many near ties that its choices test nothing. Use inputs with clearer margins, or dump "
        "the values that the choices are made on.");
  }
}

void StageCheck::doubt_if_untestable() {
  const Statistics& statistics = *stage_.statistics;
  const Array& exact = comparison_.value.exact;
  if (statistics.count == 0) return;
  // A mask that hides everything is as good as any other.
  const bool is_all_masked = comparison_.may_be_masked && statistics.nan_in_both == 0;
  if ((statistics.finite == 0 && !is_all_masked) || statistics.is_nearly_all_nan()) {
    stage_.doubt(Doubt::untestable,
                 fmt::format("{} here is finite on either side. Find the first stage that has a NaN or an infinity.",
                             statistics.finite == 0 ? "Nothing" : "Next to nothing"));
  } else if (walk_.model.stages()[pair_.reference].kind == StageKind::output && history_.traits()[id_].reads_inputs &&
             stage_.choices.flipped == 0 && is_constant(exact)) {
    stage_.doubt(Doubt::untestable, fmt::format("The model gives {:g} throughout, so a port that ignores its inputs "
                                                "would match too. Use inputs on which this output varies.",
                                                exact.at(0)));
  }
}

// Returns the RMS z of each token, or nothing if the stage has no axis of tokens. If there are several sequences, each
// token gets its worst score.
std::vector<float> StageCheck::token_scores() const {
  if (!walk_.tokens || (!walk_.tokens->are_ids() && walk_.port.trace().entries[pair_.port].joined_tokens == 0))
    return {};
  const Shape& shape = stage_.shape;
  const int64_t length = pair_.last_tokens > 0 ? pair_.last_tokens : walk_.tokens->count();
  const auto axis = walk_.tokens->axis_in(shape, length);
  if (!axis || element_count(shape) == 0) return {};
  std::vector<float> scores(walk_.tokens->count(), std::numeric_limits<float>::quiet_NaN());
  const auto held = std::span(scores).last(length);
  std::ranges::fill(held, 0);
  std::vector<double> scratch(element_count(std::span(shape).subspan(*axis + 1)));
  const int64_t features = std::ssize(scratch);
  for (int64_t row = 0; measured_ && row * features < measured_->port.size(); ++row) {
    const Spread& spread = measured_->spread;
    const auto sigma = spread.sigma().values<double>();
    double squares = 0;
    for (int64_t i = row * features; const double value : measured_->port.read(i, scratch)) {
      const double z = spread.counts(i) ? (value - spread.exact()[i]) / sigma[i] : 0;
      squares += z * z;
      ++i;
    }
    const double score = std::isnan(squares) ? kInfinity : std::sqrt(squares / static_cast<double>(features));
    held[row % length] = std::max(held[row % length], static_cast<float>(score));
  }
  return scores;
}

void StageCheck::locate_by_token() {
  const std::vector<float> all = stage_.token_scores.empty() ? token_scores() : stage_.token_scores;
  if (all.empty()) return;
  const int64_t length = pair_.last_tokens > 0 ? pair_.last_tokens : std::ssize(all);
  const auto scores = std::span(all).last(length);
  // A slight fault leaves every token within the limit of one row.
  const double limit =
      std::ranges::max(scores) > policy::kLineLimit * policy::kRmsLimit ? policy::kLineLimit : policy::kRmsLimit;
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < length; ++i) {
    if (scores[i] > limit) wrong.push_back(walk_.tokens->count() - length + i);
  }
  if (wrong.empty()) return;
  stage_.first_token = wrong.front();
  stage_.notes.push_back(fmt::format("The errors stand out at {} of the {} tokens, first at token {}, counted from 0.",
                                     wrong.size(), length, wrong.front()));
}

void StageCheck::explain(const Trial& trial) {
  Port& port = walk_.port;
  bool is_explained = false;
  if (walk_.options.finds_causes && stage_.differs()) {
    // If the stage is a part of a larger tensor, that tensor has been searched already.
    const auto search = [&] {
      return stage_.paired_by == PairedBy::part || walk_.search.examine_failing(trial, stage_);
    };
    is_explained = port.explain(trial, pair_, stage_, search);
    // Beside a cause that reproduces the port, a gain or an offset is at best its symptom.
    if (is_explained) std::erase_if(stage_.patterns, [](const Finding& pattern) { return pattern.is_symptom; });
  } else if (walk_.options.finds_causes) {
    walk_.search.examine_passing(trial, stage_);
    if (stage_.causes.empty()) examine_unrounded(trial, port.without_rounding(pair_), stage_);
    is_explained = !stage_.causes.empty();
  }
  const auto is_inconclusive = [&] {
    return !stage_.differs() && (is_too_weak(*stage_.size()) || exceeds_ceiling(*stage_.size()));
  };
  if (is_inconclusive()) tighten(trial);
  if (is_inconclusive()) port.tighten(trial, pair_, stage_);
  if (is_explained) stage_.next_step.clear();
  if (passes(stage_.verdict()) || is_explained || !stage_.next_step.empty()) return;
  if (!stage_.differs() && stage_.size()->is_unlikely) {
    stage_.next_step =
        "Rounding can make this error, but seldom does, and so few values cannot settle it. Dump the tensor that they "
        "are computed from, or try other inputs.";
    return;
  }
  stage_.next_step = port.next_step(pair_, stage_);
  if (stage_.next_step.empty()) stage_.next_step = next_step_for_dump(walk_.model, trial, stage_);
}

// A format as coarse as fp8 has too much noise to rule out anything, but a port that rounds as an emulation does shares
// that noise with it.
void StageCheck::tighten(const Trial& trial) {
  const Array emulated = trial.emulate(history_.precision());
  if (!emulated) return;
  const Array left = trial.port_less(emulated);
  if (!std::ranges::equal(left.values<double>(), measured_->port.values<double>(),
                          [](double a, double b) { return std::isfinite(a) == std::isfinite(b); }))
    return;
  take_out_rounding(*measured_, left, stage_);
  if (!is_too_weak(*stage_.size()))
    stage_.notes.emplace_back("The port rounds as an emulation of its precision does, which leaves a fault no room.");
}

}  // namespace ulpscope
