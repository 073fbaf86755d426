#pragma once

#include <optional>
#include <span>
#include <vector>

#include "explain/causes/trial.h"
#include "explain/causes/variant.h"

namespace ulpscope {

// One mistake, made at one node or at several.
struct Hypothesis {
  // They have the same kind and the same change.
  std::vector<const Variant*> variants;
  // This is the value of the variants' scalar, once it is fitted.
  double value = 0;

  const Variant& first() const { return *variants.front(); }
  void apply(Rewrite& rewrite) const;
  // "an epsilon of 1e-05 in place of 1e-12 at "norm" (model.py:88)"
  std::string text(const Graph& graph) const;
};

// Each variant alone, each pair that belongs together, and each change at all its nodes. The widest come first.
std::vector<Hypothesis> hypotheses_from(std::span<const Variant> variants);

// The stage's values under some hypotheses, and how they fit the port.
struct Account {
  std::vector<Hypothesis> hypotheses;
  Array values;
  // From the account without the last hypothesis.
  Fit fit;
  // Whether the last hypothesis has a scalar that is none of the usual ones.
  bool is_unusual = false;

  Rewrite rewrite(const Graph& graph) const;
};

// What trying a hypothesis took and showed, whatever became of it.
struct Effort {
  // The runs of the region.
  int evaluations = 0;
  bool has_values = false;
};

// Adds a hypothesis to an account, if the port supports that. Its scalar is fitted, and then taken to be the most
// ordinary number that fits as well.
std::optional<Account> extend(const Trial& trial, const Account& base, Hypothesis hypothesis, Effort& effort);

}  // namespace ulpscope
