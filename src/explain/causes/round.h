#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>

#include "explain/causes/hypothesis.h"

namespace ulpscope {

// In the units of History::work_of.
struct Budget {
  double runs;  // This counts runs of the region.
  double least;

  double of(double region_work) const { return std::max(runs * region_work, least); }
};

// Tries hypotheses on top of an account, while the budget lasts.
class Round {
 public:
  // `progress` gets the share of a call of `best` that is done.
  Round(const Trial& trial, const Budget& budget, std::function<void(double)> progress = {});

  bool ran_out() const { return work_left_ <= 0; }
  // How many hypotheses were tried, and how many of those gave no values of the stage's shape.
  int64_t tried() const { return tried_; }
  int64_t failed() const { return failed_; }

  // The extension that leaves the least error, among `rival` and those that `is_admissible`. If there are
  // `promises`, one for each hypothesis, the highest are tried first.
  std::optional<Account> best(const Account& base, std::span<const Hypothesis> hypotheses,
                              FunctionRef<bool(const Account&)> is_admissible,
                              std::optional<Account> rival = std::nullopt, std::span<const double> promises = {});

 private:
  double work_of(const Hypothesis& hypothesis) const;

  const Trial& trial_;
  double work_left_;
  std::function<void(double)> progress_;
  int64_t tried_ = 0;
  int64_t failed_ = 0;
};

}  // namespace ulpscope
