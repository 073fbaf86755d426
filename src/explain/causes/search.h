#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/progress.h"
#include "explain/causes/hypothesis.h"
#include "verdict/report.h"

namespace ulpscope {

// Looks for the causes of each stage of one walk in turn.
class CauseSearch {
 public:
  // A port that we run ourselves leaves no doubt about how it rounds and sums.
  CauseSearch(const Graph& graph, bool doubts_arithmetic, Progress progress)
      : doubts_arithmetic_(doubts_arithmetic), progress_(std::move(progress)), searched_(graph.values.size()) {}

  // For a stage that passed the size test: looks for a mistake that is smaller than the noise.
  void examine_passing(const Trial& trial, Stage& stage);
  // For a stage that differs. Returns whether the causes leave nothing but rounding.
  bool examine_failing(const Trial& trial, Stage& stage);

 private:
  bool find_causes(const Trial& trial, Stage& stage);
  // Returns the hypotheses of these variants. Short of a full search, it first drops those of kinds not yet found.
  std::vector<Hypothesis> likeliest_first(std::vector<Variant>& variants, bool is_full_search) const;

  bool doubts_arithmetic_;
  Progress progress_;
  // By a node's result: whether it lay on the way to an earlier stage.
  std::vector<bool> searched_;
  // The kinds that have been found. A mistake is apt to be repeated in each layer.
  std::set<std::string, std::less<>> found_;
  int failures_ = 0;
};

// For a stage that passes, of a port that was also run with no rounding: fails it if a variant gives those very values.
void examine_unrounded(const Trial& trial, const Array& values, Stage& stage);

}  // namespace ulpscope
