#include "check/weights/substitute.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "graph/fold_batch_norms.h"
#include "graph/operator.h"
#include "graph/own_attributes.h"
#include "io/encodings.h"
#include "io/names.h"

namespace ulpscope {
namespace {

std::string counted_weights(size_t count) { return fmt::format("{} weight{}", count, count == 1 ? "" : "s"); }

// Where the graph keeps a weight: in a constant, or in an input that has a fallback. Null for any other value.
std::vector<Tensor*> weight_places(Graph& graph, std::span<Tensor> inputs) {
  std::vector<Tensor*> places(graph.values.size());
  for (size_t id = 0; id < graph.values.size(); ++id) {
    Value& value = graph.values[id];
    if (value.constant && !value.temporary) places[id] = &*value.constant;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (graph.inputs[i].info.fallback) places[graph.inputs[i].value] = &inputs[i];
  }
  return places;
}

struct GraphWeightMatch {
  // The weights in the order in which the model uses them.
  std::vector<ValueId> ids;
  WeightComparison comparison;

  int64_t failures() const {
    const WeightFindings& findings = comparison.findings;
    return std::ssize(findings.unpaired) +
           std::ranges::count_if(findings.stages, [](const Stage& stage) { return !passes(stage.verdict()); });
  }
};

GraphWeightMatch compare_with(Graph& graph, std::span<Tensor> inputs, const Trace& port,
                              const PairingOptions& options) {
  std::vector<Tensor*> places = weight_places(graph, inputs);
  std::vector<ValueId> ids;
  std::vector<NamedTensor> weights;
  const auto list = [&](ValueId id) {
    if (id == kNoValue || places[id] == nullptr) return;
    ids.push_back(id);
    weights.push_back({graph.values[id].name, *std::exchange(places[id], nullptr)});
  };
  for (const Node& node : graph.nodes) std::ranges::for_each(node.inputs, list);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) list(id);
  return {ids, compare_weights(weights, port, options)};
}

// A batch norm's own parameters are no weights once it is folded.
void drop_unread_constants(Graph& graph, const Graph& unfolded) {
  std::vector<bool> is_read(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) is_read[id] = true;
    }
  }
  for (const Node& node : unfolded.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && !is_read[id]) graph.values[id].temporary = true;
    }
  }
}

// Keeps the graph with its batch norms folded if the port's weights fit that better.
GraphWeightMatch best_weight_match(Graph& graph, std::span<Tensor> inputs, const Trace& port,
                                   const PairingOptions& options) {
  Graph folded = graph;
  const int count = fold_batch_norms(folded);
  if (count == 0) return compare_with(graph, inputs, port, options);
  drop_unread_constants(folded, graph);
  std::optional<GraphWeightMatch> plain;
  try {
    plain = compare_with(graph, inputs, port, options);
    if (plain->failures() == 0) return *plain;
  } catch (const Error&) {
    // Folding may have changed every weight beyond recognition. Any other error comes again.
    plain.reset();
  }
  GraphWeightMatch other = compare_with(folded, inputs, port, options);
  if (plain && plain->failures() <= other.failures()) return *plain;
  graph = std::move(folded);
  other.comparison.findings.guesses.push_back(
      fmt::format("the port has folded {} batch norm{} into the weights before", count, count == 1 ? "" : "s"));
  return other;
}

// A weight may be transposed, cast or picked from a stack on its way to a product.
void mark_ggml_products(Graph& graph, std::vector<std::string_view> activations) {
  for (Node& node : graph.nodes) {
    if (node.inputs.empty() || node.inputs[0] == kNoValue) continue;
    if (node.is(Family::rearrangement) || node.is(Family::cast)) {
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) activations[id] = activations[node.inputs[0]];
      }
    } else if ((node.is(Family::product) || node.is("GroupedMatMul")) && node.inputs.size() > 1) {
      const std::string_view own = std::max(activations[node.inputs[0]], activations[node.inputs[1]]);
      if (!own.empty()) node.attributes.set(kGgmlActivations, std::string(own));
    }
  }
}

std::string farthest(std::span<const Stage> stages) {
  const auto distance = [](const Stage& stage) { return stage.statistics ? stage.statistics->relative_rms : 0; };
  const auto stage = std::ranges::max_element(stages, {}, distance);
  if (stage == stages.end()) return "";
  if (stage->verdict() == Verdict::identical && distance(*stage) == 0) return "";
  return fmt::format("; the farthest from the model's is {}, by {:.2g}% RMS", quote(stage->port_name),
                     100 * distance(*stage));
}

template <typename T>
void prepend(std::vector<T>& to, std::vector<T>& more) {
  to.insert(to.begin(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

}  // namespace

WeightFindings substitute_weights(Graph& graph, std::span<Tensor> inputs, const Trace& port,
                                  const PairingOptions& options) {
  auto [ids, comparison] = best_weight_match(graph, inputs, port, options);
  const std::vector<Tensor*> places = weight_places(graph, inputs);
  std::vector<std::string_view> activations(graph.values.size());
  size_t count = 0;
  for (size_t i = 0; i < ids.size(); ++i) {
    const std::optional<PortWeight>& partner = comparison.partners[i];
    if (!partner) continue;
    Tensor& own = *places[ids[i]];
    // A result takes its type from its operands, so a narrow weight is widened. A wider one keeps its values.
    const bool fits = bytes_of(partner->values.format()) <= bytes_of(own.format()) && bytes_of(own.format()) >= 4;
    own = fits ? converted(partner->values, own.format()) : partner->values;
    activations[ids[i]] = partner->ggml_activations;
    ++count;
  }
  mark_ggml_products(graph, std::move(activations));

  WeightFindings& findings = comparison.findings;
  std::vector<std::string> notes = {
      fmt::format("the reference has {} of the port{}", counted_weights(count), farthest(findings.stages))};
  if (!comparison.trusted.empty()) {
    notes.push_back(fmt::format("--ignore took {} on trust that would not pass{}",
                                counted_weights(comparison.trusted.size()), farthest(comparison.trusted)));
  }
  if (!comparison.missing.empty())
    notes.push_back("the reference keeps the model's own " + some_names(comparison.missing));
  prepend(findings.notes, notes);
  return std::move(findings);
}

void add_weights_to(Report& report, WeightFindings findings) {
  report.weight_count = findings.stages.size();
  for (Jump& jump : report.jumps) jump.stage += report.weight_count;
  prepend(report.stages, findings.stages);
  prepend(report.unpaired.port, findings.unpaired);
  prepend(report.guesses, findings.guesses);
  prepend(report.notes, findings.notes);
}

}  // namespace ulpscope
