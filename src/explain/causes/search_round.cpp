#include "explain/causes/search_round.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "verdict/policy.h"

namespace ulpscope {
namespace {

bool overlaps(const Explanation& explanation, const Hypothesis& other) {
  return std::ranges::any_of(explanation.hypotheses, [&](const Hypothesis& own) {
    return std::ranges::find_first_of(own.variants, other.variants, {}, &Variant::site, &Variant::site) !=
           own.variants.end();
  });
}

// A fitted number always gains a little, so it must gain clearly to beat a plain variant or a usual value. Changes that
// are smaller than the noise have little to gain, so between two such changes a lead of two standard errors is enough.
bool is_better(const Explanation& explanation, const Explanation& rival) {
  const bool is_slight = explanation.fit.before < 4 * static_cast<double>(explanation.fit.count);
  const bool is_same_change = explanation.hypotheses.back().first().change == rival.hypotheses.back().first().change;
  const double errors =
      !is_slight || explanation.is_unusual || rival.is_unusual || is_same_change ? policy::kSignificance : 2;
  const double fraction = explanation.is_unusual == rival.is_unusual ? 1e-4 : 0.1;
  const double margin = fraction * rival.fit.after + errors * errors;
  const bool is_simpler = rival.is_unusual && !explanation.is_unusual;
  return explanation.fit.after < rival.fit.after + (is_simpler ? margin : -margin);
}

// When two changes fit equally well, the one at fewer nodes is named, then a library's default, and otherwise the one
// that is listed first. Both hypotheses must be elements of the same array.
bool wins_tie(const Hypothesis& one, const Hypothesis& other) {
  const bool is_default = one.first().is_library_default;
  if (one.variants.size() == other.variants.size() && is_default != other.first().is_library_default) return is_default;
  if (one.first().change == other.first().change || one.variants.size() == other.variants.size()) return &one < &other;
  return one.variants.size() < other.variants.size();
}

bool is_settled(const Explanation& explanation) {
  return explanation.fit.after < 4 * static_cast<double>(explanation.fit.count) &&
         explanation.fit.before > 25 * explanation.fit.after;
}

}  // namespace

SearchRound::SearchRound(const Trial& trial, const SearchBudget& budget, std::function<void(double)> progress)
    : trial_(trial),
      work_left_(budget.of(trial.history().work_of(trial.region(), false))),
      progress_(std::move(progress)) {}

double SearchRound::work_of(const Hypothesis& hypothesis) const {
  Rewrite marks(trial_.history().graph());
  for (const Variant* variant : hypothesis.variants)
    marks.replace(variant->site->outputs[0], marks.add(*variant->site));
  return trial_.history().work_of(trial_.region(marks), true);
}

std::optional<Explanation> SearchRound::best(const Explanation& base, std::span<const Hypothesis> hypotheses,
                                             FunctionRef<bool(const Explanation&)> is_admissible,
                                             std::optional<Explanation> rival, std::span<const double> priorities) {
  std::vector<size_t> order(hypotheses.size());
  std::iota(order.begin(), order.end(), 0);
  if (!priorities.empty()) std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return priorities[i]; });

  std::optional<Explanation> best = std::move(rival);
  // This is the index of the best hypothesis. It is unset while the rival is the best.
  std::optional<size_t> place;
  const auto is_worth_trying = [&](size_t i) {
    if (overlaps(base, hypotheses[i])) return false;
    if (!best || !is_settled(*best)) return true;
    // A number that no port is known to use may only imitate a plain variant, as a huge cap does a missing one.
    if (best->is_unusual && !hypotheses[i].first().scalar) return true;
    // Once a gross error is gone, only a rival at the same node or the same change at fewer nodes can do better.
    if (!place) return overlaps(*best, hypotheses[i]);
    if (priorities.empty()) return overlaps(*best, hypotheses[i]) || wins_tie(hypotheses[i], hypotheses[*place]);
    // A change at another node that gives the same values has the same priority.
    return priorities[i] >= (overlaps(*best, hypotheses[i]) ? 0.5 : 0.98) * priorities[*place];
  };
  const double work = work_left_;
  for (size_t done = 0; done < order.size() && !ran_out(); ++done) {
    const size_t i = order[done];
    if (!is_worth_trying(i)) continue;
    Effort effort;
    auto explanation = extend(trial_, base, hypotheses[i], effort);
    if (effort.evaluations > 0) work_left_ -= effort.evaluations * work_of(hypotheses[i]);
    ++tried_;
    failed_ += effort.has_values ? 0 : 1;
    const auto wins = [&] {
      return place && wins_tie(hypotheses[i], hypotheses[*place]) ? !is_better(*best, *explanation)
                                                                  : is_better(*explanation, *best);
    };
    if (explanation && is_admissible(*explanation) && (!best || wins())) {
      best = std::move(explanation);
      place = i;
    }
    const double fraction = static_cast<double>(done + 1) / static_cast<double>(order.size());
    if (progress_) progress_(std::min(1.0, std::max(fraction, 1 - work_left_ / work)));
  }
  return best;
}

}  // namespace ulpscope
