#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "explain/patterns/error_sample.h"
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
  // A hypothesis returns nothing for a probe that it does not cover, such as one in a padding.
  using Hypothesis = FunctionRef<std::optional<Prediction>(const ErrorProbe&)>;

  explicit Contest(const ErrorSample& sample);

  // Whether enough probes are wrong for a hypothesis to prove itself.
  bool is_worthwhile() const { return worthwhile_; }

  // `describe` is called only if the hypothesis is the best so far. In a tie, the earlier hypothesis stays.
  void consider(Hypothesis hypothesis, std::string_view kind, FunctionRef<std::string()> describe);

  const std::optional<Finding>& best() const { return best_; }

 private:
  double squared_gap(Prediction prediction) const;

  std::vector<ErrorProbe> probes_;  // The probes are shuffled, so that a wrong hypothesis fails early.
  std::vector<double> gaps_;        // Each probe has its squared gap here, under no hypothesis.
  double typical_ = 0;              // This is the median magnitude of the reference.
  double rounding_ = 0;             // This is the gap that a z of 1 stands for.
  double total_ = 0;
  bool worthwhile_ = false;
  double best_fraction_;  // A new hypothesis must leave less than this fraction of the squared error.
  std::optional<Finding> best_;
};

}  // namespace ulpscope::patterns
