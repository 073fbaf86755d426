#pragma once

// One node of the walk, run for every copy.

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
  // For one part of a node that is cut: its number, and its exact result if that is known.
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

// For a node that rounds: arithmetic, or a composite of it.
std::vector<Ensemble> run_rounded(const NodeRun& run);

// Whether rounding, or the order of equal scores, can change the outcomes of a node that has this role.
bool makes_choices(const NodeRun& run, Role role);
// For such a node. Records the error of its scores, and drops the outcomes that this does not admit.
std::vector<Ensemble> run_choices(const NodeRun& run, Choice& choice);
// For any other node whose results are exact functions of its operands.
std::vector<Ensemble> run_unrounded(const NodeRun& run, Role role);

// Results that every port has exactly.
std::vector<Ensemble> without_noise(std::vector<Array> exact);

}  // namespace ulpscope
