#include "noise/choice.h"

#include <algorithm>
#include <cmath>

#include "graph/operator.h"
#include "noise/ensemble.h"
#include "numeric/special_values.h"
#include "verdict/distributions.h"
#include "verdict/policy.h"

namespace ulpscope {

std::unique_ptr<Alternatives> alternatives_of(const Node& node, std::span<const Array> operands, const Choice& choice) {
  return (node.is(Family::ranking) ? ranking_alternatives : threshold_alternatives)(node, operands, choice.sigma);
}

double reach_among(int64_t choices) {
  // A margin is the difference of two scores, so its error is estimated from twice the copies.
  const double tail = policy::kOpenChoiceTail / static_cast<double>(std::max<int64_t>(choices, 1));
  return std::max(policy::kLeastReach, t_two_sided_point(tail, 2 * kCopies));
}

Array departures(const Array& outcomes, const Array& exact) {
  Array taken(Element::f64, Format::f64, exact.shape());
  bool departs = false;
  for (int64_t i = 0; i < exact.size(); ++i) {
    const bool is_other = outcomes.at(i) != exact.at(i) && !std::isnan(outcomes.at(i));
    taken.set(i, is_other ? outcomes.at(i) : kNan);
    departs |= is_other;
  }
  return departs ? taken : Array();
}

std::vector<Array> evaluate_taking(const Node& node, std::span<const Array> operands, const Array& taken,
                                   Context& context) {
  const bool lacks_indices = node.op->max_outputs == 2 && (node.outputs.size() < 2 || node.outputs[1] == kNoValue);
  Node whole;
  if (lacks_indices) (whole = node).outputs = {node.outputs[0], node.outputs[0]};
  std::vector<Array> results = context.evaluate(lacks_indices ? whole : node, operands);
  Array& outcomes = results.back();
  if (!taken || outcomes.shape() != taken.shape()) return results;
  Array changed = unshared(outcomes, Element::f64);
  for (int64_t i = 0; i < taken.size(); ++i) {
    if (!std::isnan(taken.at(i))) changed.set(i, taken.at(i));
  }
  outcomes = changed.as(outcomes.element());
  if (results.size() == 2)
    results[0] = Context().apply("GatherElements", {operands[0], outcomes}, {{"axis", node.axis()}});
  return results;
}

std::vector<Array> BranchContext::evaluate(const Node& node, std::span<const Array> inputs) {
  const auto choice = branch_.find(&node);
  const Array outcomes = choice == branch_.end() ? Array() : taken(node, inputs, choice->second);
  if (!outcomes) return inner_.evaluate(node, inputs);
  std::vector<Array> results = evaluate_taking(node, inputs, outcomes, inner_);
  results.resize(node.outputs.size());
  return results;
}

}  // namespace ulpscope
