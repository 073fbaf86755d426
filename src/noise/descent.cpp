#include "noise/descent.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>

#include "measure/sampling.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr int kNoOwner = -1;

// A rule that puts sites into groups by the key site / divisor % modulus.
struct SiteGrouping {
  int64_t divisor = 1;
  int64_t modulus = INT64_MAX;

  int64_t key(int64_t site) const { return site / divisor % modulus; }
};

class Descent {
 public:
  Descent(const Alternatives& alternatives, const Array& start, StageOfOutcomes stage_of, const DescentTarget& target,
          int passes)
      : alternatives_(alternatives), stage_of_(stage_of), target_(target), passes_left_(passes), outcomes_(start) {
    if (!target.sigma) return;
    // A value that is zero on this branch has next to no sigma, and may be as noisy as any on another.
    std::vector<double> sample;
    for (const int64_t i : spread_indices(target.sigma.size(), 1024)) sample.push_back(target.sigma.at(i));
    std::erase_if(sample, [](double sigma) { return !std::isfinite(sigma); });
    for (const double sigma : sample) least_sigma_ += sigma / static_cast<double>(4 * sample.size());
  }

  Array run() {
    values_ = evaluate(outcomes_);
    if (!values_) return outcomes_;
    const Shape& shape = outcomes_.shape();
    const int64_t row = shape.empty() || alternatives_.width() > 1 ? 1 : shape.back();
    // The groupings go from single sites, through rows and columns, to one group of all sites. The last is always
    // valid, and is the slowest.
    std::vector<SiteGrouping> groupings = {{}};
    if (row > 1 && row < outcomes_.size()) groupings.insert(groupings.end(), {{.divisor = row}, {.modulus = row}});
    groupings.push_back({.modulus = 1});
    for (const SiteGrouping& grouping : groupings) {
      if (!is_far(std::vector<int>(values_.size(), 0), 1)[0]) break;
      descend(grouping);
    }
    return outcomes_;
  }

 private:
  Array evaluate(const Array& outcomes) {
    if (passes_left_-- <= 0) return {};
    Array values = stage_of_(outcomes);
    return values && values.size() == std::ssize(target_.port) ? values : Array();
  }

  // The square of z between two values of an element. Whole numbers have no sigma, so any difference gets a large cost.
  // That cost grows with the root of the difference, which lets the descent move a count towards its right value.
  double distance(int64_t i, double a, double b) const {
    constexpr double kWrong = 1e4;
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
    if (!target_.sigma) return kWrong * std::sqrt(std::abs(a - b));
    const bool is_mask = std::min(a, b) < policy::kMaskLevel;
    if (is_mask && std::max(a, b) < policy::kMaskLevel && std::abs(a - b) > -policy::kMaskLevel / 8) return 0;
    const double z = (a - b) / std::max(target_.sigma.at(i), least_sigma_);
    return std::isfinite(z) && !(is_mask && z * z > kWrong) ? z * z : kWrong;
  }

  double cost(int64_t i, const Array& values) const { return distance(i, values.at(i), target_.port[i]); }

  // For each group, whether its elements are further from the port than rounding takes them.
  std::vector<bool> is_far(std::span<const int> owners, size_t groups) const {
    std::vector<double> excess(groups);
    std::vector<bool> far(groups);
    for (int64_t i = 0; i < values_.size(); ++i) {
      if (owners[i] == kNoOwner) continue;
      const double own = cost(i, values_);
      excess[owners[i]] += own - policy::kRmsLimit;
      if (own > policy::kLineLimit * policy::kLineLimit) far[owners[i]] = true;
    }
    for (size_t group = 0; group < groups; ++group) far[group] = far[group] || excess[group] > 0;
    return far;
  }

  void apply(int64_t site, std::span<const double> outcome, Array& outcomes) const {
    for (int64_t i = 0; i < std::ssize(outcome); ++i) outcomes.set(alternatives_.place(site, i), outcome[i]);
  }

  // Returns the group that each element of the stage depends on most. Pass b perturbs the groups whose number has bit b
  // set, so the passes in which an element changes give the bits of that number. Returns nothing if many elements
  // depend on several groups.
  std::optional<std::vector<int>> find_owners(std::span<const Move> moves, const SiteGrouping& grouping,
                                              const std::map<int64_t, int>& numbers) {
    constexpr double kMostShared = 0.25;
    std::vector<int> owners(values_.size(), 0);
    if (numbers.size() == 1) return owners;
    std::vector<Move> perturbations;
    for (const Move& move : moves) {
      if (perturbations.empty() || perturbations.back().site != move.site)
        perturbations.push_back({move.site, 0, alternatives_.perturbed(move)});
    }
    const auto with_perturbation = [&](int bit) {
      Array outcomes = unshared(outcomes_, Element::f64);
      for (const Move& perturbed : perturbations) {
        if (bit < 0 || (numbers.at(grouping.key(perturbed.site)) >> bit & 1) != 0)
          apply(perturbed.site, perturbed.outcome, outcomes);
      }
      return evaluate(outcomes);
    };
    const Array all = with_perturbation(-1);
    if (!all) return std::nullopt;
    double changed = 0;
    for (int64_t i = 0; i < all.size(); ++i) changed += distance(i, all.at(i), values_.at(i));
    for (int bit = 0; bit < static_cast<int>(std::bit_width(numbers.size() - 1)); ++bit) {
      const Array some = with_perturbation(bit);
      if (!some) return std::nullopt;
      double shared = 0;
      for (int64_t i = 0; i < all.size(); ++i) {
        const double from_all = distance(i, some.at(i), all.at(i));
        const double from_none = distance(i, some.at(i), values_.at(i));
        owners[i] |= from_all < from_none ? 1 << bit : 0;
        shared += std::min(from_all, from_none);
      }
      if (shared > kMostShared * kMostShared * changed) return std::nullopt;
    }
    for (int64_t i = 0; i < all.size(); ++i) {
      if (owners[i] >= std::ssize(numbers) || distance(i, all.at(i), values_.at(i)) == 0) owners[i] = kNoOwner;
    }
    return owners;
  }

  void descend(const SiteGrouping& grouping) {
    if (passes_left_ <= 0) return;
    std::vector<Move> moves = alternatives_.moves(outcomes_);
    std::map<int64_t, int> numbers;
    for (const Move& move : moves) numbers.try_emplace(grouping.key(move.site), static_cast<int>(numbers.size()));
    const auto owners = moves.empty() ? std::nullopt : find_owners(moves, grouping, numbers);
    if (!owners) return;
    for (bool has_gained = true; has_gained && passes_left_ > 0; moves = alternatives_.moves(outcomes_)) {
      const std::vector<bool> far = is_far(*owners, numbers.size());
      std::vector<std::vector<const Move*>> queues(numbers.size());
      for (const Move& move : moves) {
        const auto number = numbers.find(grouping.key(move.site));
        if (number != numbers.end() && far[number->second]) queues[number->second].push_back(&move);
      }
      has_gained = sweep(queues, *owners);
    }
  }

  // Tries each group's moves in turn, the likeliest first. Returns whether the stage came nearer to the port.
  bool sweep(std::vector<std::vector<const Move*>>& queues, std::span<const int> owners) {
    size_t longest = 0;
    for (auto& queue : queues) {
      std::ranges::stable_sort(queue, {}, &Move::margin);
      longest = std::max(longest, queue.size());
    }
    if (longest == 0) return false;
    const Array outcomes_before = outcomes_;
    const Array values_before = values_;
    bool has_moved = false;
    // One pass is kept for the result.
    for (size_t turn = 0; turn < longest && passes_left_ > 1; ++turn) has_moved |= try_moves(queues, turn, owners);
    if (!has_moved) return false;

    // Groups are only nearly separate, so what they gained one by one is checked on the whole.
    values_ = evaluate(outcomes_);
    double gain = 0;
    for (int64_t i = 0; i < values_.size(); ++i) gain += cost(i, values_before) - cost(i, values_);
    if (gain > 0) return true;
    outcomes_ = outcomes_before;
    values_ = values_before;
    return false;
  }

  bool try_moves(const std::vector<std::vector<const Move*>>& queues, size_t turn, std::span<const int> owners) {
    Array tried = unshared(outcomes_, Element::f64);
    for (const auto& queue : queues) {
      if (turn < queue.size()) apply(queue[turn]->site, queue[turn]->outcome, tried);
    }
    const Array values = evaluate(tried);
    std::vector<double> gains(queues.size());
    for (int64_t i = 0; i < values.size(); ++i) {
      if (owners[i] != kNoOwner && values.at(i) != values_.at(i))
        gains[owners[i]] += cost(i, values_) - cost(i, values);
    }
    std::vector<bool> is_kept(queues.size());
    outcomes_ = unshared(std::move(outcomes_), Element::f64);
    for (size_t group = 0; group < queues.size(); ++group) {
      if (turn >= queues[group].size()) continue;
      const Move& move = *queues[group][turn];
      is_kept[group] = gains[group] > policy::kLeastGain + move.margin * move.margin;
      if (is_kept[group]) apply(move.site, move.outcome, outcomes_);
    }
    if (std::ranges::count(is_kept, true) == 0) return false;
    values_ = unshared(std::move(values_), Element::f64);
    for (int64_t i = 0; i < values.size(); ++i) {
      if (owners[i] != kNoOwner && is_kept[owners[i]]) values_.set(i, values.at(i));
    }
    return true;
  }

  const Alternatives& alternatives_;
  StageOfOutcomes stage_of_;
  const DescentTarget& target_;
  int passes_left_;
  double least_sigma_ = 0;
  // The best outcomes so far, and the stage's values for them.
  Array outcomes_;
  Array values_;
};

}  // namespace

Array nearest_outcomes(const Alternatives& alternatives, const Array& start, StageOfOutcomes stage_of,
                       const DescentTarget& target, int passes) {
  // A list of more moves than this costs more than the passes could use.
  constexpr int64_t kMostOpen = 1 << 20;
  if (alternatives.open_count() > kMostOpen) return start;
  return Descent(alternatives, start, stage_of, target, passes).run();
}

}  // namespace ulpscope
