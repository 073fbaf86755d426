#include "explain/causes/ranking.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <unordered_map>

#include "base/error.h"
#include "base/parallel.h"
#include "graph/evaluator.h"
#include "graph/pullback.h"
#include "noise/random.h"

namespace ulpscope {
namespace {

// The first direction is the port's error, and the others are random and orthogonal to it. Five random directions give
// a length to within about a third.
constexpr size_t kDirections = 6;
using Gradients = std::array<Array, kDirections>;
// A change's effect on the stage along each direction, in units of the error's length.
using Projection = std::array<double, kDirections>;

// This priority is below that of most true causes, and above that of most other hypotheses.
constexpr double kUnknownPriority = 0.2;

// Returns the gradients of the projections with respect to the stage. Errors count in units of sigma.
Gradients gradients_at_stage(const Trial& trial, const Array& base) {
  const Spread& spread = trial.measured().spread;
  const auto score = [&](int64_t i) {
    const double z = (trial.measured().port.at(i) - base.at(i)) / spread.sigma().at(i);
    const bool counts =
        spread.counts(i) && std::isfinite(z) && (trial.scope() == nullptr || trial.scope()->contains(i));
    return counts ? z : 0;
  };
  double squares = 0;
  for (int64_t i = 0; i < base.size(); ++i) squares += score(i) * score(i);
  Gradients gradients;
  parallel_for_each(kDirections, [&](int64_t direction) {
    const auto sign = [&](int64_t i) { return Seed().then(direction).then(i).uniform() < 0.5 ? -1.0 : 1.0; };
    double along = 0;
    for (int64_t i = 0; direction > 0 && i < base.size(); ++i) along += sign(i) * score(i) / squares;
    Array& gradient = gradients[direction] = Array(Element::f32, Format::f32, base.shape());
    for (int64_t i = 0; i < base.size(); ++i) {
      const double z = score(i);
      const double weight = direction == 0 ? z / squares : (sign(i) - along * z) / std::sqrt(squares);
      gradient.set(i, z == 0 ? 0 : weight / spread.sigma().at(i));
    }
  });
  return gradients;
}

// A masked score has no gradient, and unmasking it is no small change, so a variant of such a score is followed to the
// softmax. Returns the values on that path, from the variant's own to the one at which its effect is measured.
std::vector<ValueId> path_to_measured_value(const History& history, ValueId site, ValueId stage) {
  std::vector<ValueId> path = {site};
  while (history.traits()[path.back()].may_be_masked && path.back() != stage) {
    const auto readers = history.readers(path.back());
    const auto next =
        std::ranges::find_if(readers, [&](const Node* node) { return history.is_float(node->outputs[0]); });
    if (next == readers.end()) break;
    path.push_back((*next)->outputs[0]);
  }
  return path;
}

// A variant that cannot be computed has no effect.
Projection project(const Trial& trial, const Variant& variant, const Gradients& gradients) try {
  History& history = trial.history();
  const std::vector<ValueId> path = path_to_measured_value(history, variant.site->outputs[0], trial.stage());
  Rewrite rewrite(history.graph());
  rewrite.replace(path.front(), variant.build(rewrite, variant.scalar ? variant.scalar->usual.front() : 0));
  const Subgraph part = rewrite.extract(path.back(), history.all_writers(), [&](ValueId id) {
    if (!history.has(id)) return Boundary::absent;
    return std::ranges::count(path, id) > 0 ? Boundary::inside : Boundary::input;
  });
  Context context(trial.grid().element());
  Array changed;
  evaluate(part.graph, history.inputs_of(part), part.graph.outputs, context,
           [&](ValueId, Array& value) { changed = value; });
  const Array original = history.value(path.back());
  if (changed.shape() != original.shape()) return {};
  const Array change = Context().apply("Sub", {changed, original});
  const auto moves = change.values<double>();
  Projection projection{};
  parallel_for_each(kDirections, [&](int64_t direction) {
    const auto gradient = gradients[direction].values<float>();
    double sum = 0;
    for (size_t i = 0; i < moves.size(); ++i) sum += gradient[i] != 0 ? gradient[i] * moves[i] : 0;
    projection[direction] = sum;
  });
  return projection;
} catch (const Error&) {
  return {};
}

// Propagates the gradients of one of a node's results backward, and adds them to the gradients of its operands.
void pull_back(History& history, const Node& node, size_t result, const Gradients& given,
               std::unordered_map<ValueId, Gradients>& gradients) try {
  std::vector<Array> operands;
  operands.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) operands.push_back(history.has(id) ? history.value(id) : Array());
  for (size_t i = 0; i < operands.size(); ++i) {
    const ValueId id = node.inputs[i];
    if (!history.is_float(id) || history.writer(id) == nullptr || history.is_anchor(id) || is_weight(history, id))
      continue;
    const Pullback pullback = pullback_of(node, operands, result, i);
    if (!pullback) continue;
    Gradients parts;
    parallel_for_each(kDirections, [&](int64_t direction) { parts[direction] = pullback(given[direction]); });
    require(parts[0].shape() == operands[i].shape(), "a gradient has another shape than its value.");
    Gradients& sums = gradients[id];
    for (size_t k = 0; k < kDirections; ++k)
      sums[k] = sums[k] ? Context(Element::f32).apply("Add", {sums[k], parts[k]}) : parts[k];
  }
} catch (const Error&) {
  // The ranking only orders the search, so a node whose pullback fails is treated like one that has none.
  return;
}

// A first-order estimate says little about an error as large as the values. It then shows only which changes are too
// small.
double priority_of(const Projection& projection, const Variant& variant, double relative_error) {
  double squares = projection[0] * projection[0];
  for (const double across : projection | std::views::drop(1)) squares += across * across / (kDirections - 1);
  const double length = std::sqrt(squares);
  // An overflow has no first-order effect. Few of the common variants overflow, so those that do are tried early.
  if (!std::isfinite(length)) return variant.is_mutation ? kUnknownPriority : 1.5;
  if (length == 0) return 0;
  const double correlation = projection[0] / length;
  // A scalar can have any size, and either sign.
  if (variant.scalar) return std::abs(correlation);
  // The effect of a gross change saturates, so a change that seems too large loses only a little priority.
  return (correlation + std::min(relative_error, 1.0) / 2) * (length < 1 ? length : std::pow(length, -0.2));
}

}  // namespace

std::vector<double> priorities_of(const Trial& trial, const Array& base, std::span<const Hypothesis> hypotheses,
                                  FunctionRef<void(double)> progress) {
  History& history = trial.history();
  std::multimap<ValueId, const Variant*> by_place;
  for (const Hypothesis& one : hypotheses) {
    if (one.variants.size() == 1)
      by_place.emplace(path_to_measured_value(history, one.first().site->outputs[0], trial.stage()).back(),
                       &one.first());
  }
  std::unordered_map<ValueId, Gradients> gradients = {{trial.stage(), gradients_at_stage(trial, base)}};
  std::unordered_map<const Variant*, Projection> projections;
  const std::vector<Node>& nodes = trial.region().graph.nodes;
  for (double done = 0; const Node& own : std::views::reverse(nodes)) {
    progress(done++ / static_cast<double>(nodes.size()));
    for (size_t result = 0; result < own.outputs.size(); ++result) {
      const ValueId id = own.outputs[result] == kNoValue ? kNoValue : trial.region().sources[own.outputs[result]];
      const auto reached = gradients.extract(id);
      if (!reached) continue;
      const auto [first, end] = by_place.equal_range(id);
      for (const auto& [place, variant] : std::ranges::subrange(first, end))
        projections[variant] = project(trial, *variant, reached.mapped());
      pull_back(history, *history.writer(id), result, reached.mapped(), gradients);
    }
  }

  std::vector<double> priorities;
  for (const Hypothesis& one : hypotheses) {
    Projection sum{};
    bool is_reached = false;
    for (const Variant* variant : one.variants) {
      const auto found = projections.find(variant);
      if (found == projections.end()) continue;
      is_reached = true;
      for (size_t k = 0; k < kDirections; ++k) sum[k] += found->second[k];
    }
    priorities.push_back(is_reached ? priority_of(sum, one.first(), trial.measured().size.error.of_signal)
                                    : kUnknownPriority);
  }
  return priorities;
}

}  // namespace ulpscope
