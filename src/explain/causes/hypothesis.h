#pragma once

#include <optional>
#include <span>
#include <vector>

#include "explain/causes/trial.h"
#include "explain/causes/variant.h"

namespace ulpscope {

// One mistake, made at one node or at several.
struct Hypothesis {
  // All these variants have the same kind and the same change.
  std::vector<const Variant*> variants;
  // This is the value of the variants' scalar, once it is fitted.
  double value = 0;

  const Variant& first() const { return *variants.front(); }
  void apply(Rewrite& rewrite) const;
  // Returns a phrase such as: an epsilon of 1e-05 in place of 1e-12 at "norm" (model.py:88).
  std::string text(const Graph& graph) const;
};

// Returns a hypothesis for each change at all its nodes, then for each pair that belongs together, and then for each
// variant alone.
std::vector<Hypothesis> hypotheses_from(std::span<const Variant> variants);

// The stage's values under some hypotheses, and how they fit the port.
struct Explanation {
  std::vector<Hypothesis> hypotheses;
  Array values;
  // The fit runs from the values without the last hypothesis to `values`.
  Fit fit;
  // Whether the last hypothesis has a fitted scalar whose value is not in FittedScalar::usual.
  bool is_unusual = false;

  Rewrite rewrite(const Graph& graph) const;
};

// The cost of trying a hypothesis, and whether it could be computed. This is filled in even if it is rejected.
struct Effort {
  // The number of times that the region was evaluated.
  int evaluations = 0;
  bool has_values = false;
};

// Adds a hypothesis to an explanation, if the port supports it. Its scalar is fitted, and then replaced by the most
// ordinary number that fits as well.
std::optional<Explanation> extend(const Trial& trial, const Explanation& base, Hypothesis hypothesis, Effort& effort);

}  // namespace ulpscope
