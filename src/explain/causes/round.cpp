#include "explain/causes/round.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "verdict/policy.h"

namespace ulpscope {
namespace {

bool overlaps(const Account& account, const Hypothesis& other) {
  return std::ranges::any_of(account.hypotheses, [&](const Hypothesis& own) {
    return std::ranges::find_first_of(own.variants, other.variants, {}, &Variant::site, &Variant::site) !=
           own.variants.end();
  });
}

// A fitted number always gains a little, so it must gain clearly to beat a plain variant or a usual value. Changes that
// are smaller than the noise have little to gain, so of two of those the likelier is named, if it is by two standard
// errors.
bool is_better(const Account& account, const Account& rival) {
  const bool is_slight = account.fit.before < 4 * static_cast<double>(account.fit.count);
  const bool is_same_change = account.hypotheses.back().first().change == rival.hypotheses.back().first().change;
  const double errors =
      !is_slight || account.is_unusual || rival.is_unusual || is_same_change ? policy::kSignificance : 2;
  const double share = account.is_unusual == rival.is_unusual ? 1e-4 : 0.1;
  const double margin = share * rival.fit.after + errors * errors;
  const bool is_simpler = rival.is_unusual && !account.is_unusual;
  return account.fit.after < rival.fit.after + (is_simpler ? margin : -margin);
}

// Of two changes that fit equally well, the one at fewer nodes is named, and otherwise the one that is listed first.
// Both hypotheses lie in one list.
bool wins_tie(const Hypothesis& one, const Hypothesis& other) {
  if (one.first().change == other.first().change || one.variants.size() == other.variants.size()) return &one < &other;
  return one.variants.size() < other.variants.size();
}

bool is_settled(const Account& account) {
  return account.fit.after < 4 * static_cast<double>(account.fit.count) && account.fit.before > 25 * account.fit.after;
}

}  // namespace

Round::Round(const Trial& trial, const Budget& budget, std::function<void(double)> progress)
    : trial_(trial),
      work_left_(budget.of(trial.history().work_of(trial.region(), false))),
      progress_(std::move(progress)) {}

double Round::work_of(const Hypothesis& hypothesis) const {
  Rewrite marks(trial_.history().graph());
  for (const Variant* variant : hypothesis.variants)
    marks.replace(variant->site->outputs[0], marks.add(*variant->site));
  return trial_.history().work_of(trial_.region(marks), true);
}

std::optional<Account> Round::best(const Account& base, std::span<const Hypothesis> hypotheses,
                                   FunctionRef<bool(const Account&)> is_admissible, std::optional<Account> rival,
                                   std::span<const double> promises) {
  std::vector<size_t> order(hypotheses.size());
  std::iota(order.begin(), order.end(), 0);
  if (!promises.empty()) std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return promises[i]; });

  std::optional<Account> best = std::move(rival);
  // The place of the best among the hypotheses, unless it is the rival.
  std::optional<size_t> place;
  const auto is_worth_trying = [&](size_t i) {
    if (overlaps(base, hypotheses[i])) return false;
    if (!best || !is_settled(*best)) return true;
    // A number that no port is known to use may only imitate a plain variant, as a huge cap does a missing one.
    if (best->is_unusual && !hypotheses[i].first().scalar) return true;
    // Once a gross error is gone, only a rival at the same node or the same change at fewer nodes can do better.
    if (!place) return overlaps(*best, hypotheses[i]);
    if (promises.empty()) return overlaps(*best, hypotheses[i]) || wins_tie(hypotheses[i], hypotheses[*place]);
    // A change at another node that gives the same values has the same promise.
    return promises[i] >= (overlaps(*best, hypotheses[i]) ? 0.5 : 0.98) * promises[*place];
  };
  const double work = work_left_;
  for (size_t done = 0; done < order.size() && !ran_out(); ++done) {
    const size_t i = order[done];
    if (!is_worth_trying(i)) continue;
    Effort effort;
    auto account = extend(trial_, base, hypotheses[i], effort);
    if (effort.evaluations > 0) work_left_ -= effort.evaluations * work_of(hypotheses[i]);
    ++tried_;
    failed_ += effort.has_values ? 0 : 1;
    const auto wins = [&] {
      return place && wins_tie(hypotheses[i], hypotheses[*place]) ? !is_better(*best, *account)
                                                                  : is_better(*account, *best);
    };
    if (account && is_admissible(*account) && (!best || wins())) {
      best = std::move(account);
      place = i;
    }
    const double share = static_cast<double>(done + 1) / static_cast<double>(order.size());
    if (progress_) progress_(std::min(1.0, std::max(share, 1 - work_left_ / work)));
  }
  return best;
}

}  // namespace ulpscope
