#include "noise/value_traits.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <tuple>
#include <variant>

#include "graph/operator.h"

namespace ulpscope {
namespace {

int long_axes(const Shape& shape) {
  return static_cast<int>(std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; }));
}

// Recognises a diffusion model's time steps: a short vector that is broadcast against frequencies before anything else
// is done to it.
bool is_time_step(const Graph& graph, ValueId input, const Array& value) {
  constexpr int64_t kLargestBatch = 64;
  return value.rank() <= 1 && value.size() <= kLargestBatch && std::ranges::all_of(graph.nodes, [&](const Node& node) {
           return std::ranges::count(node.inputs, input) == 0 ||
                  node.is_any_of({"Unsqueeze", "Expand", "Cast", "Shape"});
         });
}

// Whether an integer input holds data, such as pixels, audio samples or the sums of a quantised product. Positions,
// masks and lengths are held in wide types, and are never far below zero.
bool holds_samples(const Array& value) {
  if (value.size() == 0) return false;
  const auto [least, most] = std::ranges::minmax(value.values<int64_t>());
  return least < -1 || (info(value.declared()).bits <= 16 && most > 1);
}

void mark_data(const Graph& graph, std::span<const Array> known, std::vector<ValueTraits>& traits) {
  for (size_t id = 0; id < traits.size(); ++id) {
    const auto& constant = graph.values[id].constant;
    traits[id].is_data = constant && long_axes(constant->shape()) > 1;
  }
  for (const GraphInput& input : graph.inputs) {
    const Array& value = known[input.value];
    traits[input.value].reads_inputs = true;
    traits[input.value].is_data =
        value && (value.is_float() ? !is_time_step(graph, input.value, value) : holds_samples(value));
  }
  for (const Node& node : graph.nodes) {
    if (node.is(Family::extent)) continue;
    // CastLike takes only the type of its second operand.
    const auto operands = std::span(node.inputs).first(node.is("CastLike") ? 1 : node.inputs.size());
    const bool is_data =
        std::ranges::any_of(operands, [&](ValueId id) { return id != kNoValue && traits[id].is_data; });
    const bool reads_inputs =
        std::ranges::any_of(operands, [&](ValueId id) { return id != kNoValue && traits[id].reads_inputs; });
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) traits[id] = {.is_data = is_data, .reads_inputs = reads_inputs};
    }
  }
}

bool is_cast_to_integer(const Node& node) { return node.is("Cast") && !is_float(node.attributes.format("to")); }

bool have_equal_attributes(const Node& a, const Node& b) {
  const auto are_equal = []<typename A, typename B>(const A& x, const B& y) {
    if constexpr (std::is_same_v<A, B> && !std::is_same_v<A, Tensor>) {
      return x == y;
    } else {
      return false;
    }
  };
  return std::ranges::equal(a.attributes.entries(), b.attributes.entries(), [&](const auto& x, const auto& y) {
    return x.first == y.first && std::visit(are_equal, x.second, y.second);
  });
}

// This is local value numbering. Exporters repeat small literals, so those count as equal by their contents.
void mark_twins(const Graph& graph, std::vector<ValueTraits>& traits) {
  std::map<std::tuple<Format, Shape, std::string>, ValueId> literals;
  for (ValueId id = 0; id < std::ssize(traits); ++id) {
    const auto& constant = graph.values[id].constant;
    traits[id].twin = id;
    if (!constant || constant->size() > kMaxRank) continue;
    traits[id].twin =
        literals.try_emplace({constant->format(), constant->shape(), std::string(constant->codes().text())}, id)
            .first->second;
  }
  std::map<std::pair<std::string_view, std::vector<ValueId>>, std::vector<const Node*>> seen;
  for (const Node& node : graph.nodes) {
    std::vector<ValueId> operands = node.inputs;
    for (ValueId& id : operands) id = id == kNoValue ? id : traits[id].twin;
    std::vector<const Node*>& alike = seen[{node.op->name, std::move(operands)}];
    const auto twin =
        std::ranges::find_if(alike, [&](const Node* other) { return have_equal_attributes(node, *other); });
    if (twin == alike.end()) {
      alike.push_back(&node);
      continue;
    }
    for (size_t i = 0; i < std::min(node.outputs.size(), (*twin)->outputs.size()); ++i) {
      if (node.outputs[i] != kNoValue && (*twin)->outputs[i] != kNoValue)
        traits[node.outputs[i]].twin = (*twin)->outputs[i];
    }
  }
}

void mark_biased_rankings(const Graph& graph, std::vector<ValueTraits>& traits) {
  std::vector<bool> is_ranked(traits.size());
  std::vector<bool> is_used_otherwise(traits.size());
  for (const ValueId id : graph.outputs) is_used_otherwise[id] = true;
  const auto is_read = [&](ValueId id) { return id != kNoValue && (is_ranked[id] || is_used_otherwise[id]); };
  const auto is_only_ranked = [&](ValueId id) { return id != kNoValue && is_ranked[id] && !is_used_otherwise[id]; };
  const std::vector<const Node*> writer = writers(graph);
  // Returns the constant bias of the candidates that a value is, or is a reshaping of. Otherwise it returns kNoValue.
  const auto bias_behind = [&](ValueId id) {
    while (writer[id] != nullptr && writer[id]->is(Family::rearrangement)) id = writer[id]->inputs[0];
    const auto& constant = graph.values[id].constant;
    return constant && constant->size() > 1 && !traits[id].is_data ? id : kNoValue;
  };
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.inputs.empty() || std::ranges::none_of(node.outputs, is_read)) continue;
    const bool ranks = node.is(Family::ranking) && (node.outputs.size() == 1 || !is_read(node.outputs[0]));
    const bool passes_on = node.is(Family::rearrangement) && is_only_ranked(node.outputs[0]);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNoValue)
        (i == 0 && (ranks || passes_on) ? is_ranked : is_used_otherwise)[node.inputs[i]] = true;
    }
    if (!node.is(Family::addition) || !is_only_ranked(node.outputs[0])) continue;
    for (const ValueId id : node.inputs) {
      const ValueId bias = bias_behind(id);
      if (bias != kNoValue) traits[bias].is_biased_ranking = traits[node.outputs[0]].is_biased_ranking = true;
    }
  }
}

}  // namespace

std::vector<ValueTraits> value_traits(const Graph& graph, std::span<const Array> known) {
  std::vector<ValueTraits> traits(graph.values.size());
  mark_data(graph, known, traits);
  mark_twins(graph, traits);
  mark_biased_rankings(graph, traits);
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const auto any_result = [&](bool ValueTraits::* trait) {
      return std::ranges::any_of(node.outputs, [&](ValueId id) { return id != kNoValue && traits[id].*trait; });
    };
    const bool decides = node.is("Cast") ? is_cast_to_integer(node) : node.op->role == Role::decision;
    const bool takes_positions = !node.is(Family::extent) && !any_result(&ValueTraits::is_data) &&
                                 (decides || node.is(Family::periodic) || any_result(&ValueTraits::is_position));
    const bool keeps_masks = node.op->role == Role::movement || node.is(Family::addition) || node.is(Family::scaling) ||
                             node.is(Family::cast) || node.is(Family::clamp);
    const bool takes_masks = node.is(Family::softmax) || (keeps_masks && any_result(&ValueTraits::may_be_masked));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue) continue;
      ValueTraits& operand = traits[node.inputs[i]];
      operand.is_position |= takes_positions && !operand.is_data;
      operand.is_compared |=
          node.is(Family::comparison) || (node.op->role == Role::movement && any_result(&ValueTraits::is_compared));
      operand.may_be_masked |= takes_masks || (node.is("Attention") && i == 3);
    }
  }
  return traits;
}

}  // namespace ulpscope
