#include "graph/fold_batch_norms.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/operator.h"

namespace ulpscope {
namespace {

// Whether the product's weight has its output channels on the first axis, and its bias is added unscaled.
bool has_channels_first(const Node& product) {
  const Attributes& attributes = product.attributes;
  return product.is("Conv") ||
         (product.is("Gemm") && attributes.integer("transB", 0) != 0 && attributes.number("beta", 1) == 1);
}

void fold(Graph& graph, Node& product, const Node& norm) {
  const auto values_of = [&](ValueId id) { return graph.values[id].constant.value_or(Tensor()).values(); };
  const Value weight = graph.values[product.inputs[1]];
  const Tensor stored = weight.constant.value_or(Tensor());
  const auto [gain, shift, mean, variance] = std::array{values_of(norm.inputs[1]), values_of(norm.inputs[2]),
                                                        values_of(norm.inputs[3]), values_of(norm.inputs[4])};
  product.inputs.resize(3, kNoValue);
  std::vector<double> weights = stored.values();
  std::vector<double> bias =
      product.inputs[2] == kNoValue ? std::vector<double>(gain.size()) : values_of(product.inputs[2]);
  const size_t row = weights.size() / gain.size();
  for (size_t channel = 0; channel < gain.size(); ++channel) {
    const double scale = gain[channel] / std::sqrt(variance[channel] + norm.epsilon());
    for (double& value : std::span(weights).subspan(channel * row, row)) value *= scale;
    bias[channel] = (bias[channel] - mean[channel]) * scale + shift[channel];
  }
  const std::string layer =
      weight.name.ends_with("weight") ? weight.name.substr(0, weight.name.size() - 6) : weight.name + '.';
  const Format format = stored.format() == Format::f64 ? Format::f64 : Format::f32;
  graph.values[product.inputs[1]].constant = Tensor::from_values(format, stored.shape(), weights);
  product.inputs[2] =
      graph.add({.name = layer + "bias", .constant = Tensor::from_values(format, {std::ssize(bias)}, bias)});
  product.outputs[0] = norm.outputs[0];
}

}  // namespace

int fold_batch_norms(Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) readers[id == kNoValue ? 0 : id] += id == kNoValue ? 0 : 1;
  }
  for (const ValueId id : graph.outputs) ++readers[id];
  const auto shape_of = [&](ValueId id) {
    return graph.values[id].constant ? graph.values[id].constant->shape() : Shape();
  };
  const std::vector<const Node*> writer_of = writers(graph);
  std::vector<bool> is_folded(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& norm = graph.nodes[index];
    if (!norm.is("BatchNormalization") || norm.outputs.size() > 1 || readers[norm.inputs[0]] > 1) continue;
    const Node* product = writer_of[norm.inputs[0]];
    if (product == nullptr || !has_channels_first(*product) || readers[product->inputs[1]] > 1) continue;
    const Shape weight = shape_of(product->inputs[1]);
    const auto is_per_channel = [&](ValueId id) { return id == kNoValue || shape_of(id) == Shape{weight[0]}; };
    if (weight.empty() || weight[0] == 0 || !std::all_of(norm.inputs.begin() + 1, norm.inputs.end(), is_per_channel) ||
        !std::all_of(product->inputs.begin() + 2, product->inputs.end(), is_per_channel))
      continue;
    fold(graph, graph.nodes[product - graph.nodes.data()], norm);
    is_folded[index] = true;
  }
  size_t index = 0;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!is_folded[index++]) graph.nodes.push_back(std::move(node));
  }
  return static_cast<int>(std::ranges::count(is_folded, true));
}

}  // namespace ulpscope
