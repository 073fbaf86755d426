#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "explain/patterns/evidence.h"
#include "verdict/report.h"

namespace ulpscope::patterns {

// The two values that a hypothesis says should be equal at a probe.
struct Prediction {
  double expected;
  double actual;
};

// Tries many hypotheses on the same probes, and keeps the one that leaves the least error. Errors are relative and
// bounded, so that garbage, masks and NaNs weigh no more than any other wrong value.
class Contest {
 public:
  // Returns nothing for a probe about which it says nothing, such as one in a padding.
  using Hypothesis = FunctionRef<std::optional<Prediction>(const Probe&)>;

  explicit Contest(const ErrorSample& evidence);

  // Whether enough probes are wrong for a hypothesis to prove itself.
  bool is_worthwhile() const { return worthwhile_; }

  // `describe` is called only if the hypothesis is the best so far. Of equals, the first stays.
  void consider(Hypothesis hypothesis, std::string_view kind, FunctionRef<std::string()> describe);

  const std::optional<Finding>& best() const { return best_; }

 private:
  double squared_gap(Prediction prediction) const;

  std::vector<Probe> probes_;  // In a mixed order, so that a wrong hypothesis fails within a few.
  std::vector<double> gaps_;   // Squared, with nothing undone.
  double typical_ = 0;         // The median magnitude.
  double rounding_ = 0;        // The gap that a z of 1 stands for.
  double total_ = 0;
  bool worthwhile_ = false;
  double best_share_;  // The best hypothesis leaves this share of the squared error.
  std::optional<Finding> best_;
};

}  // namespace ulpscope::patterns
