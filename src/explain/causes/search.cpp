#include "explain/causes/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/containers.h"
#include "explain/causes/hypothesis.h"
#include "explain/causes/lossy.h"
#include "explain/causes/range.h"
#include "explain/causes/ranking.h"
#include "explain/causes/search_round.h"
#include "explain/shrinkage.h"
#include "graph/operator.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr SearchBudget kPassingBudget{.runs = 8, .least = 5e7};
constexpr SearchBudget kFirstFailureBudget{.runs = 40, .least = 1e10};
constexpr SearchBudget kLaterFailureBudget{.runs = 12, .least = 1e9};
// After this many stages that differ, only the kinds of cause that were already found are tried.
constexpr int kMostFullSearches = 12;
// Ranking costs about as much as trying half this many hypotheses.
constexpr size_t kFewestRanked = 64;

using Propose = std::function<std::vector<Variant>(History&, const Node&)>;

Propose common_variants(bool stage_differs) {
  return [stage_differs](History& history, const Node& node) { return variants_of(history, node, stage_differs); };
}

// Returns the variants of the nodes in the stage's region, in the order of those nodes.
std::vector<Variant> variants_in_region(const Trial& trial, FunctionRef<bool(ValueId)> takes_node,
                                        const Propose& propose = common_variants(false)) {
  std::vector<const Node*> nodes;
  for (const Node& node : trial.region().graph.nodes) {
    const ValueId result = node.outputs[0] == kNoValue ? kNoValue : trial.region().sources[node.outputs[0]];
    if (result != kNoValue && takes_node(result)) nodes.push_back(trial.history().writer(result));
  }
  std::ranges::sort(nodes);
  std::vector<Variant> variants;
  for (const Node* node : nodes) std::ranges::move(propose(trial.history(), *node), std::back_inserter(variants));
  return variants;
}

Finding finding_of(const Hypothesis& hypothesis, const Graph& graph, std::string_view effect) {
  std::string detail = fmt::format("{} {}.", hypothesis.text(graph), effect);
  detail[0] = static_cast<char>(std::toupper(detail[0]));
  return {std::string(hypothesis.first().kind), detail};
}

// Among many rewrites, one may fit a stage of few elements by chance. The chance that an unrelated rewrite comes this
// much nearer to the port is about the ratio of the two distances, raised to the number of degrees of freedom.
bool is_beyond_chance(const Explanation& explanation, size_t tried) {
  constexpr double kAcceptedChance = 0.01;
  const double ratio = std::sqrt(std::max(explanation.fit.after, 1.0) / explanation.fit.before);
  const auto free = static_cast<double>(explanation.fit.count - (explanation.is_unusual ? 1 : 0));
  return static_cast<double>(tried) * std::pow(ratio, free) < kAcceptedChance;
}

// If the model's noise is larger than the port's values, any rewrite with small results seems to fit.
bool fits_by_shrinking(const Trial& trial, const Explanation& explanation) {
  if (explanation.fit.after > explanation.fit.before / 100) return false;
  const auto port = trial.measured().port.values<double>();
  const auto values = explanation.values.values<double>();
  double left = 0;
  double whole = 0;
  for (size_t i = 0; i < port.size(); ++i) {
    if (!std::isfinite(port[i] - values[i])) continue;
    left += (port[i] - values[i]) * (port[i] - values[i]);
    whole += port[i] * port[i];
  }
  return only_shrinks(left, whole, 2);
}

// Whether the only evidence for a change is that it turns a few choices, which the copies count as noise. Any slight
// error turns the choices that are nearest to a tie, so a correct port may well share those few with the change,
// although no copy does. The change is therefore fitted again with the outcomes held fixed.
bool rests_on_few_choices(const Trial& trial, const Explanation& explanation) {
  History& history = trial.history();
  const Rewrite changed = explanation.rewrite(history.graph());
  Rewrite held = changed;
  int64_t turned = 0;
  for (const Node& node : trial.region().graph.nodes) {
    const ValueId id = node.outputs.back() == kNoValue ? kNoValue : trial.region().sources[node.outputs.back()];
    if (node.op->role != Role::decision || id == kNoValue) continue;
    const Array before = history.evaluate(history.region(id, Rewrite(history.graph())), Element::f64);
    const Array after = history.evaluate(history.region(id, changed), Element::f64);
    if (!before || !after) continue;
    for (int64_t i = 0; i < std::min(before.size(), after.size()); ++i) turned += before.at(i) != after.at(i) ? 1 : 0;
    held.replace(id, held.constant(before));
  }
  if (turned == 0 || turned >= policy::kFewestFitted) return false;
  const Array values = trial.evaluate(trial.region(held));
  return !values || !trial.supports(trial.fit(trial.exact(), values), trial.exact(), values);
}

bool leaves_only_rounding(const Trial& trial, const Explanation& explanation) {
  if (!exceeds_limits(trial.test_against(explanation.values))) return true;
  // The variant has a noise of its own, which may be well above the model's.
  if (trial.scope() != nullptr || explanation.fit.after > explanation.fit.before / 4) return false;
  const auto test =
      trial.test_by_walking(trial.region(explanation.rewrite(trial.history().graph())), trial.history().precision());
  return test && !exceeds_limits(*test);
}

// The hypotheses for a stage that differs. Each set is made when it is first asked for.
class HypothesisSets {
 public:
  // `arrange` drops and orders the variants of a set, and returns their hypotheses.
  using Arrange = std::function<std::vector<Hypothesis>(std::vector<Variant>&)>;

  HypothesisSets(const Trial& trial, std::optional<int64_t> first_token, Arrange arrange)
      : trial_(trial), first_token_(first_token), arrange_(std::move(arrange)) {}

  std::span<const Hypothesis> common() { return made(common_, common_variants(true)); }
  std::span<const Hypothesis> mutations() {
    return made(mutations_,
                [&](History& history, const Node& node) { return mutations_of(history, node, first_token_); });
  }

 private:
  struct Set {
    std::vector<Variant> variants;
    std::vector<Hypothesis> hypotheses;
  };

  std::span<const Hypothesis> made(std::optional<Set>& set, const Propose& propose) {
    if (!set) {
      set.emplace(variants_in_region(trial_, [](ValueId) { return true; }, propose));
      set->hypotheses = arrange_(set->variants);
    }
    return set->hypotheses;
  }

  const Trial& trial_;
  std::optional<int64_t> first_token_;
  Arrange arrange_;
  std::optional<Set> common_;
  std::optional<Set> mutations_;
};

// The search for what explains one stage that differs.
class FailureSearch {
 public:
  struct Result {
    std::optional<Explanation> explanation;
    // Whether it leaves nothing but rounding.
    bool is_complete = false;
  };

  FailureSearch(const Trial& trial, HypothesisSets& sets, const SearchBudget& budget, Progress progress)
      : trial_(trial), sets_(sets), budget_(budget), progress_(std::move(progress)) {}

  // Returns the best explanation of the stage, or of a part of it. The mutations are tried unless a common mistake,
  // with a usual number, reproduces the port.
  Result best(const Trial& trial) {
    auto explanation = run(trial, {.values = trial.exact()}, sets_.common(), std::nullopt, "common mistakes");
    if (explanation && !explanation->is_unusual && leaves_only_rounding(trial, *explanation))
      return {std::move(explanation), true};
    explanation = run(trial, {.values = trial.exact()}, sets_.mutations(), std::move(explanation), "other mistakes");
    // A common mistake with a usual number has been tested above.
    const bool is_untested = explanation && (explanation->is_unusual || explanation->hypotheses[0].first().is_mutation);
    const bool is_complete = is_untested && leaves_only_rounding(trial, *explanation);
    return {std::move(explanation), is_complete};
  }

  // A stage may have two faults. Returns `first` with a second hypothesis, if the two together reproduce the port.
  std::optional<Explanation> completed(const Explanation& first) {
    if (first.fit.after >= 0.9 * first.fit.before) return std::nullopt;
    auto both = run(trial_, first, sets_.common(), std::nullopt, "a second mistake");
    return both && leaves_only_rounding(trial_, *both) ? both : std::nullopt;
  }

  // Adds notes on the limits of a search that found nothing.
  void add_notes(Stage& stage) const {
    if (ran_out_) stage.notes.emplace_back("The way to this stage is too long to try every known cause on it.");
    if (failed_ > 0)
      stage.notes.push_back(
          fmt::format("Of the {} changes to the model that were tried, {} could not be computed.", tried_, failed_));
  }

 private:
  std::optional<Explanation> run(const Trial& trial, const Explanation& base, std::span<const Hypothesis> hypotheses,
                                 std::optional<Explanation> rival, std::string_view subject) {
    // Each round has half the budget of the one before.
    SearchRound round(trial, std::exchange(budget_, {budget_.runs / 2, budget_.least / 2}), [&](double fraction) {
      if (progress_) progress_(fraction, fmt::format("trying {}", subject));
    });
    const auto is_credible = [&](const Explanation& explanation) {
      return is_beyond_chance(explanation, tried_ + hypotheses.size()) && !fits_by_shrinking(trial, explanation);
    };
    std::vector<double> priorities;
    if (hypotheses.size() >= kFewestRanked) {
      priorities = priorities_of(trial, base.values, hypotheses, [&](double fraction) {
        if (progress_) progress_(fraction, fmt::format("ranking {}", subject));
      });
    }
    auto explanation = round.best(base, hypotheses, is_credible, std::move(rival), priorities);
    ran_out_ = ran_out_ || round.ran_out();
    tried_ += round.tried();
    failed_ += round.failed();
    return explanation;
  }

  const Trial& trial_;
  HypothesisSets& sets_;
  SearchBudget budget_;
  Progress progress_;
  bool ran_out_ = false;
  int64_t tried_ = 0;
  int64_t failed_ = 0;
};

// A partial cause must be a definite one that the port follows all the way, or else it only resembles the fault.
bool is_partial_cause(const Explanation& explanation) {
  const Variant& variant = explanation.hypotheses[0].first();
  const double most_left = variant.is_mutation ? policy::kMostLeftByPartialMutation : policy::kMostLeftByPartialCause;
  return explanation.fit.after < most_left * explanation.fit.before && !explanation.is_unusual &&
         std::abs(explanation.fit.fraction - 1) < 0.05;
}

}  // namespace

void CauseSearch::examine_passing(const Trial& trial, Stage& stage) {
  const Graph& graph = trial.history().graph();
  std::vector<Variant> variants = variants_in_region(trial, [&](ValueId id) {
    const bool is_new = !searched_[id];
    searched_[id] = true;
    return is_new;
  });
  const double bound = ruled_out(trial.measured().size);
  std::erase_if(variants, [&](const Variant& variant) {
    return variant.least_effect > bound || variant.least_effect == kAlwaysGross;
  });
  std::vector<Hypothesis> hypotheses = hypotheses_from(variants);
  std::ranges::stable_sort(hypotheses, {}, [](const Hypothesis& hypothesis) {
    return std::pair(hypothesis.variants.size() == 1, hypothesis.first().least_effect);
  });
  // Any number can be fitted to noise, and a fraction far above 1 comes from some other effect.
  const auto is_admissible = [&](const Explanation& candidate) {
    return !candidate.is_unusual && candidate.fit.fraction < policy::kLargestVariantFraction &&
           !trial.is_vetoed(candidate.fit, candidate.values) && !rests_on_few_choices(trial, candidate);
  };
  const auto truncation = [&](double rival) {
    return doubts_arithmetic_ ? find_truncating_store(trial, rival) : std::nullopt;
  };
  SearchRound quick(trial, kPassingBudget);
  auto explanation = quick.best({.values = trial.exact()}, hypotheses, is_admissible);
  if (!explanation && !truncation(kInfinity)) return;
  // A fault this slight resembles several others. Now that a fault is known to exist, it is worth trying them all.
  if (quick.ran_out()) {
    if (auto again = SearchRound(trial, kFirstFailureBudget).best({.values = trial.exact()}, hypotheses, is_admissible))
      explanation = std::move(again);
  }
  std::optional<Finding> cause = truncation(explanation ? explanation->fit.after : kInfinity);
  if (!cause && explanation)
    cause = finding_of(explanation->hypotheses[0], graph, "fits the port better than the model does");
  if (!cause) return;
  stage.evidence.add(Fault::cause);
  stage.causes.push_back(*cause);
  stage.notes.emplace_back(
      "The error is no larger than rounding could make it, but it has a direction that rounding does not have.");
  found_.insert(cause->kind);
}

void examine_unrounded(const Trial& trial, const Array& values, Stage& stage) {
  if (!values || values.size() != trial.exact().size()) return;
  const Grid grid = Grid::of(Format::f32);
  const MeasuredStage measured{.spread = Spread({.exact = trial.exact()}, grid, false), .port = values};
  const Trial sharp(trial.history(), trial.region(), measured, grid);
  const Fit error = sharp.fit(sharp.exact(), values);
  if (error.before <= policy::kSignificance * policy::kSignificance * static_cast<double>(error.count)) return;

  std::vector<Variant> variants = variants_in_region(sharp, [](ValueId) { return true; });
  std::erase_if(variants,
                [](const Variant& variant) { return variant.scalar || variant.least_effect == kAlwaysGross; });
  const auto explanation =
      SearchRound(sharp, kPassingBudget)
          .best({.values = sharp.exact()}, hypotheses_from(variants), [](const Explanation& candidate) {
            return candidate.fit.after < policy::kMostLeftUnrounded * candidate.fit.before;
          });
  if (!explanation) return;
  stage.evidence.add(Fault::cause);
  stage.causes.push_back(finding_of(explanation->hypotheses[0], trial.history().graph(),
                                    "gives just what the port does with none of its results rounded"));
  stage.notes.emplace_back("The error is no larger than rounding could make it, but conversion changed the formula.");
}

// Kinds of cause that were found before come first. Then come the nodes that no earlier stage has covered.
std::vector<Hypothesis> CauseSearch::likeliest_first(std::vector<Variant>& variants, bool is_full_search) const {
  const auto was_found = [&](const Variant& variant) { return found_.contains(variant.kind); };
  std::erase_if(variants, [&](const Variant& variant) { return !is_full_search && !was_found(variant); });
  std::vector<Hypothesis> hypotheses = hypotheses_from(variants);
  std::ranges::stable_sort(hypotheses, {}, [&](const Hypothesis& one) {
    return std::pair(!was_found(one.first()), bool{searched_[one.variants.back()->site->outputs[0]]});
  });
  return hypotheses;
}

bool CauseSearch::examine_failing(const Trial& trial, Stage& stage) {
  const bool is_explained = find_causes(trial, stage);
  for (const ValueId id : trial.region().sources) {
    if (id != kNoValue) searched_[id] = true;
  }
  return is_explained;
}

bool CauseSearch::find_causes(const Trial& trial, Stage& stage) {
  const Graph& graph = trial.history().graph();
  const auto name = [&](const std::optional<Finding>& cause) {
    if (cause) stage.causes.push_back(*cause);
    return cause.has_value();
  };
  const bool is_full_search = ++failures_ <= kMostFullSearches;
  RangeLossSearch range_loss(trial);
  if (is_full_search && name(range_loss.find_in_all_nodes())) return true;
  if (stage.statistics && stage.statistics->non_finite_mismatches > 0 &&
      !trial.history().traits()[trial.stage()].may_be_masked)
    return is_full_search && name(range_loss.find_in_one_node());

  const std::optional<ErrorScope> scope = ErrorScope::of(trial.measured());
  HypothesisSets sets(trial, scope ? scope->first_row(trial.exact().shape()) : std::nullopt,
                      [&](std::vector<Variant>& variants) { return likeliest_first(variants, is_full_search); });
  const auto accept = [&](const Hypothesis& hypothesis, std::string_view effect) {
    found_.emplace(hypothesis.first().kind);
    return name(finding_of(hypothesis, graph, effect));
  };

  FailureSearch search(trial, sets, failures_ == 1 ? kFirstFailureBudget : kLaterFailureBudget, progress_);
  const auto [first, is_complete] = search.best(trial);
  // Rounding one value to a narrow format can have the same effect as a lossy mode of all the arithmetic, since f16 has
  // the digits of tf32.
  if (is_full_search && (!is_complete || first->hypotheses[0].first().only_rounds)) {
    const double left = is_complete ? first->fit.after : kInfinity;
    if (name(find_narrow_storage(trial)) || (doubts_arithmetic_ && name(find_lossy_mode(trial, left)))) return true;
  }
  // A division by a value that has overflowed leaves zeros, just as if something were left out.
  const bool may_be_overflow = !is_complete || first->hypotheses[0].first().is_omission;
  if (is_full_search && may_be_overflow && name(range_loss.find_in_one_node())) return true;
  if (is_complete) return accept(first->hypotheses[0], "reproduces the port to within rounding");

  if (const auto both = first ? search.completed(*first) : std::nullopt) {
    accept(both->hypotheses[0], "explains part of the error");
    return accept(both->hypotheses[1], "then reproduces the port to within rounding");
  }
  if (doubts_arithmetic_ && name(find_truncating_store(trial, first ? first->fit.after : kInfinity))) return true;
  if (const auto local = scope ? search.best(trial.within(*scope)) : FailureSearch::Result(); local.is_complete) {
    return accept(
        local.explanation->hypotheses[0],
        fmt::format("reproduces the port to within rounding, if it is done in just the {} that differ", scope->text()));
  }
  if (first && is_partial_cause(*first)) {
    const double left = std::sqrt(first->fit.after / static_cast<double>(first->fit.count));
    accept(
        first->hypotheses[0],
        fmt::format(
            "explains {:.0f}% of the squared error. What is left is {:.3g} times the expected error, and has no cause",
            std::floor(100 * (1 - first->fit.after / first->fit.before)), left));
    return false;
  }
  search.add_notes(stage);
  if (is_full_search && stage.patterns.empty()) append(stage.notes, notes_on_error_size(trial, doubts_arithmetic_));
  return false;
}

}  // namespace ulpscope
