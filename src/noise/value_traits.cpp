#include "noise/value_traits.h"

#include <algorithm>
#include <ranges>

#include "graph/operator.h"

namespace ulpscope {
namespace {

int long_axes(const Shape& shape) {
  return static_cast<int>(std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; }));
}

// A diffusion model's time steps: a short vector that is spread against frequencies before anything else is done to it.
bool is_time_step(const Graph& graph, ValueId input, const Array& value) {
  constexpr int64_t kLargestBatch = 64;
  return value.rank() <= 1 && value.size() <= kLargestBatch && std::ranges::all_of(graph.nodes, [&](const Node& node) {
           return std::ranges::count(node.inputs, input) == 0 ||
                  node.is_any_of({"Unsqueeze", "Expand", "Cast", "Shape"});
         });
}

void mark_data(const Graph& graph, std::span<const Array> known, std::vector<ValueTraits>& traits) {
  for (size_t id = 0; id < traits.size(); ++id) {
    const auto& constant = graph.values[id].constant;
    traits[id].is_data = constant && long_axes(constant->shape()) > 1;
  }
  for (const GraphInput& input : graph.inputs) {
    const Array& value = known[input.value];
    traits[input.value].is_data = value && value.is_float() && !is_time_step(graph, input.value, value);
  }
  for (const Node& node : graph.nodes) {
    if (node.is(Family::extent)) continue;
    // CastLike takes only the type of its second operand.
    const auto operands = std::span(node.inputs).first(node.is("CastLike") ? 1 : node.inputs.size());
    const bool is_data =
        std::ranges::any_of(operands, [&](ValueId id) { return id != kNoValue && traits[id].is_data; });
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) traits[id].is_data = is_data;
    }
  }
}

bool is_cast_to_integer(const Node& node) { return node.is("Cast") && !is_float(node.attributes.format("to")); }

}  // namespace

std::vector<ValueTraits> value_traits(const Graph& graph, std::span<const Array> known) {
  std::vector<ValueTraits> traits(graph.values.size());
  mark_data(graph, known, traits);
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const auto any_result = [&](bool ValueTraits::* trait) {
      return std::ranges::any_of(node.outputs, [&](ValueId id) { return id != kNoValue && traits[id].*trait; });
    };
    const bool decides = node.is("Cast") ? is_cast_to_integer(node) : node.op->role == Role::decision;
    const bool takes_positions = !node.is(Family::extent) && !any_result(&ValueTraits::is_data) &&
                                 (decides || node.is(Family::periodic) || any_result(&ValueTraits::is_position));
    const bool keeps_masks = node.op->role == Role::movement ||
                             node.is_any_of({"Add", "Sub", "Mul", "Div", "Cast", "CastLike", "Max", "Clip"});
    const bool takes_masks = node.is(Family::softmax) || (keeps_masks && any_result(&ValueTraits::may_be_masked));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue) continue;
      ValueTraits& operand = traits[node.inputs[i]];
      operand.is_position |= takes_positions && !operand.is_data;
      operand.may_be_masked |= takes_masks || (node.is("Attention") && i == 3);
    }
  }
  return traits;
}

}  // namespace ulpscope
