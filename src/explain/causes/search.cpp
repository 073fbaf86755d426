#include "explain/causes/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/containers.h"
#include "explain/causes/hypothesis.h"
#include "explain/causes/lossy.h"
#include "explain/causes/range.h"
#include "explain/causes/round.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr Budget kPassingBudget{.runs = 8, .least = 5e7};
constexpr Budget kFirstFailureBudget{.runs = 40, .least = 1e10};
constexpr Budget kLaterFailureBudget{.runs = 12, .least = 1e9};
// After so many stages that differ, only the kinds that were found are tried.
constexpr int kMostFullSearches = 12;

// Of the nodes on the way to the stage, in their order.
std::vector<Variant> variants_on_the_way(
    const Trial& trial, FunctionRef<bool(ValueId)> takes_node,
    const std::function<std::vector<Variant>(History&, const Node&)>& propose = variants_of) {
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

// Of many rewrites, one may well land on a stage of few elements. One that has nothing to do with the port comes this
// much nearer to it with a chance of about the ratio of the two distances, to the power of the elements that are free.
bool is_beyond_chance(const Account& account, size_t tried) {
  constexpr double kAcceptedChance = 0.01;
  const double ratio = std::sqrt(std::max(account.fit.after, 1.0) / account.fit.before);
  const auto free = static_cast<double>(account.fit.count - (account.is_unusual ? 1 : 0));
  return static_cast<double>(tried) * std::pow(ratio, free) < kAcceptedChance;
}

// Beside a reference whose noise is larger than the port, any rewrite with small results seems to fit.
bool only_shrinks(const Trial& trial, const Account& account) {
  if (account.fit.after > account.fit.before / 100) return false;
  const auto port = trial.measured().port.values<double>();
  const auto values = account.values.values<double>();
  double left = 0;
  double whole = 0;
  for (size_t i = 0; i < port.size(); ++i) {
    if (!std::isfinite(port[i] - values[i])) continue;
    left += (port[i] - values[i]) * (port[i] - values[i]);
    whole += port[i] * port[i];
  }
  return whole > 0 && left > whole / 2;
}

bool leaves_only_rounding(const Trial& trial, const Account& account) {
  if (!exceeds_limits(trial.test_against(account.values))) return true;
  // The variant has a noise of its own, which may be well above the model's.
  if (trial.scope() != nullptr || account.fit.after > account.fit.before / 4) return false;
  const auto test =
      trial.test_by_walking(trial.region(account.rewrite(trial.history().graph())), trial.history().precision());
  return test && !exceeds_limits(*test);
}

// The search for what explains one stage that differs.
class Inquiry {
 public:
  Inquiry(const Trial& trial, const Budget& budget, Progress progress)
      : trial_(trial), budget_(budget), progress_(std::move(progress)) {}

  // The mutations are tried unless a common mistake, with a usual number, reproduces the port.
  std::optional<Account> best(const Trial& trial, std::span<const Hypothesis> common,
                              std::span<const Hypothesis> mutations) {
    auto account = run(trial, {.values = trial.exact()}, common, std::nullopt, "common mistakes");
    if (account && !account->is_unusual && leaves_only_rounding(trial, *account)) return account;
    return run(trial, {.values = trial.exact()}, mutations, std::move(account), "other mistakes");
  }

  std::optional<Account> second(const Account& first, std::span<const Hypothesis> common) {
    return first.fit.after < 0.9 * first.fit.before ? run(trial_, first, common, std::nullopt, "a second mistake")
                                                    : std::nullopt;
  }

  // On a search that found nothing.
  void add_notes(Stage& stage) const {
    if (ran_out_) stage.notes.emplace_back("The way to this stage is too long to try every known cause on it.");
    if (failed_ > 0)
      stage.notes.push_back(
          fmt::format("Of the {} changes to the model that were tried, {} could not be computed.", tried_, failed_));
  }

 private:
  std::optional<Account> run(const Trial& trial, const Account& base, std::span<const Hypothesis> hypotheses,
                             std::optional<Account> rival, std::string_view subject) {
    // Each round has half the budget of the one before.
    Round round(trial, std::exchange(budget_, {budget_.runs / 2, budget_.least / 2}), [&](double share) {
      if (progress_) progress_(share, fmt::format("trying {}", subject));
    });
    const auto is_telling = [&](const Account& account) {
      return is_beyond_chance(account, tried_ + hypotheses.size()) && !only_shrinks(trial, account);
    };
    auto account = round.best(base, hypotheses, is_telling, std::move(rival));
    ran_out_ = ran_out_ || round.ran_out();
    tried_ += round.tried();
    failed_ += round.failed();
    return account;
  }

  const Trial& trial_;
  Budget budget_;
  Progress progress_;
  bool ran_out_ = false;
  int64_t tried_ = 0;
  int64_t failed_ = 0;
};

// A partial cause must be a definite one that the port follows all the way, or else it only resembles the fault.
bool is_partial_cause(const Account& account) {
  const Variant& variant = account.hypotheses[0].first();
  const double most_left = variant.is_mutation ? policy::kMostLeftByPartialMutation : policy::kMostLeftByPartialCause;
  return account.fit.after < most_left * account.fit.before && !account.is_unusual &&
         std::abs(account.fit.share - 1) < 0.05;
}

}  // namespace

void CauseSearch::examine_passing(const Trial& trial, Stage& stage) {
  const Graph& graph = trial.history().graph();
  std::vector<Variant> variants = variants_on_the_way(trial, [&](ValueId id) {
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
  // Any number can be fitted to noise, and a share far from 1 is some other effect's.
  const auto account =
      Round(trial, kPassingBudget).best({.values = trial.exact()}, hypotheses, [&](const Account& candidate) {
        return !candidate.is_unusual && candidate.fit.share < policy::kLargestShare &&
               !trial.is_vetoed(candidate.fit, candidate.values);
      });
  std::optional<Finding> cause;
  if (account) {
    cause = finding_of(account->hypotheses[0], graph, "fits the port better than the model does");
  } else if (doubts_arithmetic_) {
    cause = find_truncating_store(trial);
  }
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

  std::vector<Variant> variants = variants_on_the_way(sharp, [](ValueId) { return true; });
  std::erase_if(variants,
                [](const Variant& variant) { return variant.scalar || variant.least_effect == kAlwaysGross; });
  const auto account = Round(sharp, kPassingBudget)
                           .best({.values = sharp.exact()}, hypotheses_from(variants), [](const Account& candidate) {
                             return candidate.fit.after < policy::kMostLeftUnrounded * candidate.fit.before;
                           });
  if (!account) return;
  stage.evidence.add(Fault::cause);
  stage.causes.push_back(finding_of(account->hypotheses[0], trial.history().graph(),
                                    "gives just what the port does with none of its results rounded"));
  stage.notes.emplace_back("The error is no larger than rounding could make it, but conversion changed the formula.");
}

bool CauseSearch::examine_failing(const Trial& trial, Stage& stage) {
  const Graph& graph = trial.history().graph();
  const auto name = [&](const std::optional<Finding>& cause) {
    if (cause) stage.causes.push_back(*cause);
    return cause.has_value();
  };
  const bool is_full_search = ++failures_ <= kMostFullSearches;
  if (is_full_search && name(find_range_loss(trial))) return true;
  if (stage.statistics && stage.statistics->non_finite_mismatches > 0 &&
      !trial.history().traits()[trial.stage()].may_be_masked)
    return false;

  const auto was_found = [&](const Variant& variant) { return found_.contains(variant.kind); };
  const auto hypotheses_of = [&](std::vector<Variant>& variants) {
    std::erase_if(variants, [&](const Variant& variant) { return !is_full_search && !was_found(variant); });
    std::vector<Hypothesis> hypotheses = hypotheses_from(variants);
    for (Hypothesis& one : hypotheses) one.is_vouched_for = searched_[one.variants.back()->site->outputs[0]];
    // The likeliest first: what was found before, and then what no earlier stage has vouched for.
    std::ranges::stable_sort(
        hypotheses, {}, [&](const Hypothesis& one) { return std::pair(!was_found(one.first()), one.is_vouched_for); });
    return hypotheses;
  };
  const std::optional<Scope> scope = Scope::of(trial.measured());
  const auto first_token = scope ? scope->first_row(trial.exact().shape()) : std::nullopt;
  const auto all = [](ValueId) { return true; };
  std::vector<Variant> variants = variants_on_the_way(trial, all);
  std::vector<Variant> mutants = variants_on_the_way(
      trial, all, [&](History& history, const Node& node) { return mutations_of(history, node, first_token); });
  const std::vector<Hypothesis> common = hypotheses_of(variants);
  const std::vector<Hypothesis> mutations = hypotheses_of(mutants);
  for (const Variant& variant : variants) searched_[variant.site->outputs[0]] = true;
  const auto accept = [&](const Hypothesis& hypothesis, std::string_view effect) {
    found_.emplace(hypothesis.first().kind);
    return name(finding_of(hypothesis, graph, effect));
  };

  Inquiry inquiry(trial, failures_ == 1 ? kFirstFailureBudget : kLaterFailureBudget, progress_);
  const auto first = inquiry.best(trial, common, mutations);
  const bool is_complete = first && leaves_only_rounding(trial, *first);
  // One value in a narrow format can be just what a mode of all the arithmetic comes to, as f16 has the digits of tf32.
  if (is_full_search && (!is_complete || first->hypotheses[0].first().kind == "lower_precision")) {
    const double left = is_complete ? first->fit.after : kInfinity;
    if (name(find_narrow_storage(trial)) || (doubts_arithmetic_ && name(find_lossy_mode(trial, left)))) return true;
  }
  if (is_complete) return accept(first->hypotheses[0], "reproduces the port to within rounding");

  // Faults come in pairs.
  if (const auto second = first ? inquiry.second(*first, common) : std::nullopt;
      second && leaves_only_rounding(trial, *second)) {
    accept(second->hypotheses[0], "explains part of the error");
    return accept(second->hypotheses[1], "then reproduces the port to within rounding");
  }
  if (doubts_arithmetic_ && name(find_truncating_store(trial))) return true;
  if (scope) {
    const Trial confined = trial.within(*scope);
    if (const auto local = inquiry.best(confined, common, mutations); local && leaves_only_rounding(confined, *local)) {
      return accept(local->hypotheses[0],
                    fmt::format("reproduces the port to within rounding, if it is done in just the {} that differ",
                                scope->text()));
    }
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
  inquiry.add_notes(stage);
  if (is_full_search && stage.patterns.empty()) append(stage.notes, likenesses_of_size(trial, doubts_arithmetic_));
  return false;
}

}  // namespace ulpscope
