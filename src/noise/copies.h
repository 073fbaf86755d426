#pragma once

// One node of the walk, run for every copy.

#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/operator.h"
#include "noise/choice.h"
#include "noise/ensemble.h"
#include "noise/node_rounding.h"

namespace ulpscope {

struct NodeRun {
  const Node& node;
  std::span<Ensemble> operands;
  NodeRounding rounding;
  Seed seed;
  // If the result is not measured by itself, and goes on into products, this is the axis that those sum over.
  std::optional<int> summed_axis;
  // Whether the node's settings are computed from the inputs, as an exponent may be. They are then rounded like data.
  bool has_computed_settings = false;
  // If the node is cut into parts, these are the number of this part and, where it is known, its exact result.
  uint64_t part = 0;
  Array known_result;

  // The operator's role, for these operands.
  Role role() const;
  // Makes any copies of the operands that were deferred.
  const NodeRun& with_all_copies() const;
  std::vector<Array> exact_operands() const;
  // Whether any operand that is not a setting differs between ports.
  bool has_noisy_operands() const;

  // Calls evaluate(copy, operands) for each copy, and gathers what it returns around the `exact` results. Operands that
  // all copies share are converted to `working` once. It uses up the operands' copies, so that the memory of one,
  // which is still in the cache, can hold the result of the next.
  std::vector<Ensemble> for_each_copy(std::vector<Array> exact, Element working,
                                      FunctionRef<std::vector<Array>(int, std::vector<Array>)> evaluate) const;
};

// Runs a node that rounds: an arithmetic operator, or a composite of such operators.
std::vector<Ensemble> run_rounded(const NodeRun& run);

// Whether rounding, or the order of equal scores, can change the outcomes of a node that has this role.
bool makes_choices(const NodeRun& run, Role role);
// Runs a node for which makes_choices() holds. It records the error of the scores in `choice`, and drops the outcomes
// that this error does not admit.
std::vector<Ensemble> run_choices(const NodeRun& run, Choice& choice);
// Runs a node that makes no choices and whose results are exact functions of its operands.
std::vector<Ensemble> run_unrounded(const NodeRun& run, Role role);

// Wraps results that every port has exactly.
std::vector<Ensemble> without_noise(std::vector<Array> exact);

}  // namespace ulpscope
