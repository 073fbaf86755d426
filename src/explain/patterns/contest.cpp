#include "explain/patterns/contest.h"

#include <algorithm>

#include "measure/sampling.h"
#include "verdict/policy.h"

namespace ulpscope::patterns {
namespace {

constexpr int64_t kMaxContestProbes = 1024;
// A hypothesis must cut the RMS error to a quarter. With few probes chance can do that, so it must leave only rounding.
constexpr double kMaxFractionLeft = 1.0 / 16;
constexpr int64_t kFewProbes = 32;

}  // namespace

Contest::Contest(const ErrorSample& sample) : best_fraction_(kMaxFractionLeft) {
  for (const int64_t i : spread_indices(std::ssize(sample.probes), kMaxContestProbes)) {
    probes_.push_back(sample.probes[i]);
    std::swap(probes_.back(), probes_[scramble(i) % probes_.size()]);
  }
  std::vector<double> magnitudes;
  std::vector<double> sigmas;
  for (const ErrorProbe& probe : probes_) {
    if (!probe.is_informative()) continue;
    magnitudes.push_back(std::abs(probe.reference));
    sigmas.push_back(probe.sigma);
  }
  typical_ = median(magnitudes);
  rounding_ = median(sigmas) / typical_;

  int wrong = 0;
  for (const ErrorProbe& probe : probes_) {
    gaps_.push_back(squared_gap({probe.reference, probe.port}));
    total_ += gaps_.back();
    wrong += gaps_.back() > 0 && !(std::abs(probe.port - probe.reference) <= 4 * probe.sigma) ? 1 : 0;
  }
  worthwhile_ = wrong >= 4 && typical_ > 0;
}

double Contest::squared_gap(Prediction prediction) const {
  const auto [expected, actual] = prediction;
  if (expected == actual || (std::isnan(expected) && std::isnan(actual))) return 0;
  const double gap = (actual - expected) / std::max({std::abs(expected), std::abs(actual), typical_});
  return std::isfinite(gap) ? gap * gap : 1;
}

void Contest::consider(Hypothesis hypothesis, std::string_view kind, FunctionRef<std::string()> describe) {
  double before = 0;
  double after = 0;
  int64_t known = 0;
  for (size_t i = 0; i < probes_.size(); ++i) {
    const std::optional<Prediction> prediction = hypothesis(probes_[i]);
    if (!prediction) continue;
    before += gaps_[i];
    after += squared_gap(*prediction);
    ++known;
    // The slack lets a true hypothesis survive a few unlucky probes at the start.
    if (after > best_fraction_ * total_ || (known >= 16 && after > before / 2 + 2)) return;
  }
  // The hypothesis must cover at least a quarter of the probes, and a quarter of the error.
  if (known < 4 || 4 * known < std::ssize(probes_) || 4 * before < total_ || after >= best_fraction_ * before) return;
  const auto score = [&](double squares) { return std::sqrt(squares / known) / rounding_; };
  if (known < kFewProbes && score(after) > policy::kRmsLimit) return;
  // A later hypothesis must be clearly better, since the simpler ones come first.
  best_fraction_ = after / before / 2;
  best_ = {std::string(kind), describe() + ' ' + what_is_left(score(before), score(after))};
}

}  // namespace ulpscope::patterns
