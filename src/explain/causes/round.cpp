#include "explain/causes/round.h"

#include <cmath>
#include <map>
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

// Once a gross error is gone, only a rival at the same node or the same change at fewer nodes can do better. And a
// number that no port is known to use may only imitate a plain variant, as a huge cap does a missing one.
bool may_beat(const Hypothesis& hypothesis, const Account& settled) {
  return overlaps(settled, hypothesis) || (settled.is_unusual && !hypothesis.first().scalar);
}

// A fitted number always gains a little, so it must gain clearly to beat a plain variant or a usual value.
bool is_better(const Account& account, const Account& rival) {
  const double share = account.is_unusual == rival.is_unusual ? 1e-4 : 0.1;
  const double margin = share * rival.fit.after + policy::kSignificance * policy::kSignificance;
  const bool is_simpler = rival.is_unusual && !account.is_unusual;
  return account.fit.after < rival.fit.after + (is_simpler ? margin : -margin);
}

bool is_settled(const Account& account) {
  return account.fit.after < 4 * static_cast<double>(account.fit.count) && account.fit.before > 25 * account.fit.after;
}

// How likely one node of a change is to be at fault, from the effect of that change at all its nodes. To first order,
// that is the sum of theirs. So it correlates with the port's error, and is larger by the root of their number.
double promise_of(const Hypothesis& all, const Fit& probe) {
  constexpr double kChanceCorrelation = 0.02;
  if (!(probe.distance > 0 && probe.before > 0)) return 0;
  const double correlation = probe.share * probe.distance / std::sqrt(probe.before);
  // A scalar can have any size, and either sign.
  if (all.first().scalar) return std::max(std::abs(correlation), kChanceCorrelation);
  const double size = probe.distance / std::sqrt(probe.before * static_cast<double>(all.variants.size()));
  return std::max(correlation, kChanceCorrelation) * std::min(size, 1 / size);
}

}  // namespace

Round::Round(const Trial& trial, const Budget& budget, std::function<void(double)> progress)
    : trial_(trial),
      region_work_(trial.history().work_of(trial.region(), false)),
      work_left_(budget.of(region_work_)),
      progress_(std::move(progress)) {}

double Round::work_of(const Hypothesis& hypothesis) const {
  Rewrite marks(trial_.history().graph());
  for (const Variant* variant : hypothesis.variants)
    marks.replace(variant->site->outputs[0], marks.add(*variant->site));
  return trial_.history().work_of(trial_.region(marks), true);
}

std::optional<Account> Round::best(const Account& base, std::span<const Hypothesis> hypotheses,
                                   FunctionRef<bool(const Account&)> is_admissible, std::optional<Account> rival) {
  std::optional<Account> best = std::move(rival);
  const double work = work_left_;
  const auto count = static_cast<double>(hypotheses.size());
  double done = 0;
  const auto attempt = [&](const Hypothesis& hypothesis) {
    Effort effort;
    ++done;
    if (ran_out() || overlaps(base, hypothesis) || (best && is_settled(*best) && !may_beat(hypothesis, *best)))
      return effort;
    auto account = extend(trial_, base, hypothesis, effort);
    work_left_ -= effort.evaluations * work_of(hypothesis);
    ++tried_;
    failed_ += effort.has_values ? 0 : 1;
    if (account && is_admissible(*account) && (!best || is_better(*account, *best))) best = std::move(account);
    if (progress_) progress_(std::min(1.0, std::max(done / count, 1 - work_left_ / work)));
    return effort;
  };

  // If the budget cannot reach them all, each change is first made at all its nodes, which ranks them.
  const bool is_short = count * region_work_ > work_left_;
  std::map<std::string_view, double> promises;
  std::vector<const Hypothesis*> later;
  for (const Hypothesis& hypothesis : hypotheses) {
    if (!is_short || hypothesis.is_everywhere) {
      promises[hypothesis.first().change] = promise_of(hypothesis, attempt(hypothesis).probe);
    } else {
      later.push_back(&hypothesis);
    }
  }
  std::ranges::stable_sort(
      later, {}, [&](const Hypothesis* one) { return std::pair(one->is_vouched_for, -promises[one->first().change]); });
  for (const Hypothesis* hypothesis : later) attempt(*hypothesis);
  return best;
}

}  // namespace ulpscope
