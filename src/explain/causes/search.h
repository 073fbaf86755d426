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

  // Looks for a mistake that is smaller than the noise, in a stage that passed the size test.
  void examine_passing(const Trial& trial, Stage& stage);
  // Looks for the causes of a stage that differs. Returns whether they leave nothing but rounding.
  bool examine_failing(const Trial& trial, Stage& stage);

 private:
  bool find_causes(const Trial& trial, Stage& stage);
  // Returns the hypotheses of these variants. Unless the search is full, it first drops the variants whose kind has not
  // been found at an earlier stage.
  std::vector<Hypothesis> likeliest_first(std::vector<Variant>& variants, bool is_full_search) const;

  bool doubts_arithmetic_;
  Progress progress_;
  // For each value of the graph, this says whether it was in the region of an earlier stage.
  std::vector<bool> searched_;
  // The kinds that have been found. A mistake is apt to be repeated in each layer.
  std::set<std::string, std::less<>> found_;
  int failures_ = 0;
};

// Fails a stage that has passed, if a variant gives exactly `values`. Those come from a run of the port with no
// rounding.
void examine_unrounded(const Trial& trial, const Array& values, Stage& stage);

}  // namespace ulpscope
