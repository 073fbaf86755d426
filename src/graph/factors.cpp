#include "graph/factors.h"

#include <algorithm>
#include <string>
#include <vector>

#include "graph/operator.h"
#include "graph/ops/matrix.h"
#include "graph/own_attributes.h"

namespace ulpscope {
namespace {

// Scaling, a soft cap, masks and casts make no more nodes than this between a product and its softmax.
constexpr int kLongestScoreChain = 12;

// Returns the nearest product that `links` lead to from a node, through nodes that keep scores or probabilities what
// they are.
std::optional<size_t> nearest_product(const Graph& graph, const std::vector<std::vector<size_t>>& links, size_t start) {
  std::vector<size_t> reached = links[start];
  for (int depth = 0; depth < kLongestScoreChain && !reached.empty(); ++depth) {
    std::vector<size_t> next;
    for (const size_t index : reached) {
      const Node& node = graph.nodes[index];
      if (node.is_any_of({"MatMul", "Einsum"})) return index;
      const bool passes_on = node.op->role == Role::movement || node.is(Family::addition) || node.is(Family::scaling) ||
                             node.is(Family::cast) || node.is("Tanh");
      if (passes_on && !node.is(Family::extent)) next.insert(next.end(), links[index].begin(), links[index].end());
    }
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    reached = std::move(next);
  }
  return std::nullopt;
}

// ggml converts the factor that is not the weight to the type that its dot product with the weight takes. Its flash
// attention adds up values that are cached in f16 in f16 too, and its GELU is a table over f16.
void follow_ggml(const Node& step, std::string_view factors, Arithmetic& arithmetic) {
  if (step.attributes.has(kGgmlActivations)) {
    arithmetic.scales = {};
    apply_setting(arithmetic, "activations", step.attributes.text(kGgmlActivations, ""));
  }
  if (step.is("Gelu")) arithmetic.storage = Format::f16;
  if ((factors != kKeys && factors != kValues) || !arithmetic.cache) return;
  if (!arithmetic.is_scaled(*arithmetic.cache)) {
    arithmetic.operands = arithmetic.cache;
  } else if (factors == kKeys) {
    arithmetic.activations = Format::i8;
  }
  if (factors == kValues && arithmetic.cache == Format::f16) arithmetic.accumulate = Format::f16;
}

}  // namespace

void mark_factors(Graph& graph) {
  std::vector<bool> reads_inputs(graph.values.size());
  for (const GraphInput& input : graph.inputs) reads_inputs[input.value] = !input.info.fallback;
  std::vector<std::optional<size_t>> writer(graph.values.size());
  std::vector<std::vector<size_t>> earlier(graph.nodes.size());
  std::vector<std::vector<size_t>> later(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    bool varies = false;
    for (const ValueId id : node.inputs) {
      if (id == kNoValue || !reads_inputs[id]) continue;
      varies = true;
      if (!writer[id]) continue;
      earlier[index].push_back(*writer[id]);
      later[*writer[id]].push_back(index);
    }
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      reads_inputs[id] = varies;
      writer[id] = index;
    }
    if (node.is_any_of({"MatMul", "Gemm"}) && !reads_inputs[node.inputs[0]] && reads_inputs[node.inputs[1]])
      node.attributes.set(kFactors, std::string(kWeightFirst));
  }
  const auto mark = [&](std::optional<size_t> index, std::string_view factors) {
    if (!index) return;
    Node& node = graph.nodes[*index];
    if (std::ranges::all_of(node.inputs, [&](ValueId id) { return id != kNoValue && reads_inputs[id]; }))
      node.attributes.set(kFactors, std::string(factors));
  };
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    if (!graph.nodes[index].is("Softmax")) continue;
    // A softmax with no product after it is a classifier's or a router's.
    const auto values = nearest_product(graph, later, index);
    mark(values, kValues);
    if (values && graph.nodes[*values].attributes.has(kFactors)) mark(nearest_product(graph, earlier, index), kKeys);
  }
}

Arithmetic arithmetic_for(const Node& step, Arithmetic arithmetic) {
  const std::string_view factors = step.attributes.text(kFactors, "");
  if (factors == kKeys || factors == kValues) arithmetic.activations.reset();
  if (arithmetic.follows_ggml) follow_ggml(step, factors, arithmetic);
  return arithmetic;
}

Format factor_format(const Node& step, size_t index, Format declared, const Arithmetic& arithmetic) {
  const size_t activation = step.attributes.text(kFactors, "") == kWeightFirst ? 1 : 0;
  return index == activation && arithmetic.activations ? *arithmetic.activations : arithmetic.operand_format(declared);
}

int summed_axis_of(const Node& step, size_t index, int rank) {
  if (step.is("Conv")) return 1;
  if (step.is("ConvTranspose")) return index == 0 ? 1 : 0;
  if (index == 0) return ops::summed_axis(step, rank);
  return rank - (rank > 1 && step.attributes.integer("transB", 0) == 0 ? 2 : 1);
}

std::optional<int> cached_axis(const Node& step, int rank) {
  const std::string_view factors = step.attributes.text(kFactors, "");
  if (rank < 2 || (factors != kKeys && factors != kValues)) return std::nullopt;
  return rank - (factors == kKeys ? 2 : 1);
}

int64_t terms_of_product(const Node& node, const Shape& first, const Shape& second) {
  return node.is("Conv") ? element_count(std::span(second).subspan(1))
                         : first[summed_axis_of(node, 0, static_cast<int>(first.size()))];
}

}  // namespace ulpscope
