#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>

#include "explain/causes/hypothesis.h"

namespace ulpscope {

// A limit on the work of one round of the search, in the units of History::work_of. It is the larger of `runs`
// evaluations of the region and `least`.
struct SearchBudget {
  double runs;
  double least;

  double of(double region_work) const { return std::max(runs * region_work, least); }
};

// Tries hypotheses on top of an explanation, while the budget lasts.
class SearchRound {
 public:
  // During a call of `best`, `progress` is told the fraction that is done.
  SearchRound(const Trial& trial, const SearchBudget& budget, std::function<void(double)> progress = {});

  bool ran_out() const { return work_left_ <= 0; }
  // How many hypotheses were tried, and how many of those gave no values of the stage's shape.
  int64_t tried() const { return tried_; }
  int64_t failed() const { return failed_; }

  // Returns the explanation that leaves the least error, among `rival` and the admissible extensions of `base`. If
  // there are `priorities`, one for each hypothesis, the highest are tried first.
  std::optional<Explanation> best(const Explanation& base, std::span<const Hypothesis> hypotheses,
                                  FunctionRef<bool(const Explanation&)> is_admissible,
                                  std::optional<Explanation> rival = std::nullopt,
                                  std::span<const double> priorities = {});

 private:
  double work_of(const Hypothesis& hypothesis) const;

  const Trial& trial_;
  double work_left_;
  std::function<void(double)> progress_;
  int64_t tried_ = 0;
  int64_t failed_ = 0;
};

}  // namespace ulpscope
