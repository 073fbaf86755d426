#include "explain/causes/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "explain/causes/hypothesis.h"
#include "explain/causes/lossy.h"
#include "explain/causes/range.h"
#include "graph/operator.h"
#include "noise/operator_noise.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// In the units of History::work_of.
struct Budget {
  double runs;  // Of the region.
  double least;

  double of(double region_work) const { return std::max(runs * region_work, least); }
};
constexpr Budget kPassingBudget{.runs = 8, .least = 5e7};
constexpr Budget kFirstFailureBudget{.runs = 40, .least = 1e10};
constexpr Budget kLaterFailureBudget{.runs = 12, .least = 1e9};
// After so many stages that differ, only the kinds that were found are tried.
constexpr int kMostFullSearches = 12;

// Tries hypotheses on top of an account, while the budget lasts.
class Round {
 public:
  Round(const Trial& trial, const Budget& budget)
      : trial_(trial), work_left_(budget.of(trial.history().work_of(trial.region(), false))) {}

  bool ran_out() const { return work_left_ <= 0; }

  // The extension that leaves the least error, among those that `is_admissible`.
  std::optional<Account> best(const Account& base, std::span<const Hypothesis> hypotheses,
                              FunctionRef<bool(const Account&)> is_admissible) {
    std::optional<Account> best;
    bool is_settled = false;
    for (const Hypothesis& hypothesis : hypotheses) {
      if (ran_out() || overlaps(base, hypothesis) || (is_settled && !may_beat(hypothesis, *best))) continue;
      auto account = attempt(base, hypothesis);
      if (!account || !is_admissible(*account) || (best && !is_better(*account, *best))) continue;
      best = std::move(account);
      is_settled =
          best->fit.after < 4 * static_cast<double>(best->fit.count) && best->fit.before > 25 * best->fit.after;
    }
    return best;
  }

 private:
  static bool overlaps(const Account& account, const Hypothesis& other) {
    return std::ranges::any_of(account.hypotheses, [&](const Hypothesis& own) {
      return std::ranges::find_first_of(own.variants, other.variants, {}, &Variant::site, &Variant::site) !=
             own.variants.end();
    });
  }

  // Once a gross error is gone, only a rival at the same node or the same change at fewer nodes can do better. And a
  // number that no port is known to use may only imitate a plain variant, as a huge cap does a missing one.
  static bool may_beat(const Hypothesis& hypothesis, const Account& settled) {
    return overlaps(settled, hypothesis) || (settled.is_unusual && !hypothesis.first().scalar);
  }

  // A fitted number always gains a little, so it must gain clearly to beat a plain variant or a usual value.
  static bool is_better(const Account& account, const Account& rival) {
    const double share = account.is_unusual == rival.is_unusual ? 1e-4 : 0.1;
    const double margin = share * rival.fit.after + policy::kSignificance * policy::kSignificance;
    const bool is_simpler = rival.is_unusual && !account.is_unusual;
    return account.fit.after < rival.fit.after + (is_simpler ? margin : -margin);
  }

  std::optional<Account> attempt(const Account& base, const Hypothesis& hypothesis) {
    int evaluations = 0;
    auto account = extend(trial_, base, hypothesis, evaluations);
    Rewrite marks(trial_.history().graph());
    for (const Variant* variant : hypothesis.variants)
      marks.replace(variant->site->outputs[0], marks.add(*variant->site));
    work_left_ -= evaluations * trial_.history().work_of(trial_.region(marks), true);
    return account;
  }

  const Trial& trial_;
  double work_left_;
};

// Of the nodes on the way to the stage, in their order.
std::vector<Variant> variants_on_the_way(const Trial& trial, FunctionRef<bool(ValueId)> takes_node) {
  std::vector<const Node*> nodes;
  for (const Node& node : trial.region().graph.nodes) {
    const ValueId result = node.outputs[0] == kNoValue ? kNoValue : trial.region().sources[node.outputs[0]];
    if (result != kNoValue && takes_node(result)) nodes.push_back(trial.history().writer(result));
  }
  std::ranges::sort(nodes);
  std::vector<Variant> variants;
  for (const Node* node : nodes) std::ranges::move(variants_of(trial.history(), *node), std::back_inserter(variants));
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
  if (account.fit.after > account.fit.before / 4) return false;
  const auto test =
      trial.test_by_walking(trial.region(account.rewrite(trial.history().graph())), trial.history().precision());
  return test && !exceeds_limits(*test);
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
  std::vector<Variant> variants = variants_on_the_way(trial, [](ValueId) { return true; });
  std::erase_if(variants, [&](const Variant& variant) { return !is_full_search && !was_found(variant); });
  std::vector<Hypothesis> hypotheses = hypotheses_from(variants);
  // The likeliest first: what was found before, and then what no earlier stage has vouched for.
  std::ranges::stable_sort(hypotheses, {}, [&](const Hypothesis& hypothesis) {
    return std::pair(!was_found(hypothesis.first()), bool{searched_[hypothesis.variants.back()->site->outputs[0]]});
  });
  for (const Variant& variant : variants) searched_[variant.site->outputs[0]] = true;

  Round round(trial, failures_ == 1 ? kFirstFailureBudget : kLaterFailureBudget);
  const auto is_telling = [&](const Account& account) {
    return is_beyond_chance(account, hypotheses.size()) && !only_shrinks(trial, account);
  };
  const auto first = round.best({.values = trial.exact()}, hypotheses, is_telling);
  if (first && leaves_only_rounding(trial, *first)) {
    found_.emplace(first->hypotheses[0].first().kind);
    return name(finding_of(first->hypotheses[0], graph, "reproduces the port to within rounding"));
  }
  // Faults come in pairs.
  const auto second =
      first && first->fit.after < 0.9 * first->fit.before ? round.best(*first, hypotheses, is_telling) : std::nullopt;
  if (second && leaves_only_rounding(trial, *second)) {
    name(finding_of(second->hypotheses[0], graph, "explains part of the error"));
    return name(finding_of(second->hypotheses[1], graph, "then reproduces the port to within rounding"));
  }
  if (doubts_arithmetic_ && name(find_truncating_store(trial))) return true;
  const bool explains_most = first && first->fit.after < first->fit.before / 4;
  const bool is_all_else_excluded = !first && stage.patterns.empty() && !round.ran_out();
  if (is_full_search && name(find_narrow_storage(trial))) return true;
  if (is_full_search && doubts_arithmetic_ && name(find_lossy_mode(trial, is_all_else_excluded))) return true;
  if (is_full_search && !explains_most && name(find_narrow_angles(trial))) return true;
  if (is_full_search && !explains_most && name(find_narrow_sample_points(trial))) return true;

  // A partial cause must be a definite one that the port follows all the way, or else it only resembles the fault.
  if (explains_most && !first->is_unusual && std::abs(first->fit.share - 1) < 0.05) {
    const double left = std::sqrt(first->fit.after / static_cast<double>(first->fit.count));
    name(finding_of(
        first->hypotheses[0], graph,
        fmt::format("explains {:.0f}% of the squared error. What is left is still {:.3g} times the expected error, so "
                    "there is a second fault",
                    std::floor(100 * (1 - first->fit.after / first->fit.before)), left)));
  }
  if (round.ran_out()) stage.notes.emplace_back("The way to this stage is too long to try every known cause on it.");
  return false;
}

}  // namespace ulpscope
