#include "graph/emulation.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/conversion.h"
#include "graph/factors.h"
#include "graph/node_emulation.h"
#include "graph/operator.h"
#include "graph/own_attributes.h"

namespace ulpscope {
namespace {

// Returns the names of a node's results and of the operation that it was lowered from, then its module and each module
// around that.
std::vector<std::string_view> names_of(const Graph& graph, const Node& node) {
  std::vector<std::string_view> names;
  for (const ValueId id : node.outputs) {
    if (id != kNoValue) names.push_back(graph.values[id].name);
  }
  if (!node.origin.operation.empty()) names.push_back(node.name);
  for (std::string_view module = node.origin.module; !module.empty();) {
    names.push_back(module);
    const size_t dot = module.rfind('.');
    module = module.substr(0, dot == module.npos ? 0 : dot);
  }
  return names;
}

}  // namespace

Arithmetic arithmetic_of(const Graph& graph, const Node& node, const Precision& precision) {
  return arithmetic_for(
      node, precision.overrides.empty() ? precision.base : precision.at(node.operation(), names_of(graph, node)));
}

void require_weight_types(const Graph& graph, const Precision& precision) {
  const auto has_type = [](const Node& node) { return node.attributes.has(kGgmlActivations); };
  require(!precision.base.follows_ggml || std::ranges::any_of(graph.nodes, has_type),
          "the precision ggml goes by the type of each weight, so it needs `check` with --weights and the GGUF file.");
}

std::vector<const Precision::Override*> unused_overrides(const Graph& graph, const Precision& precision) {
  std::vector<const Precision::Override*> unused;
  for (const Precision::Override& exception : precision.overrides) {
    const auto matches_node = [&](const Node& node) {
      return exception.matches(node.operation(), names_of(graph, node));
    };
    const auto matches_value = [&](const Value& value) { return exception.matches("", {{value.name}}); };
    if (std::ranges::none_of(graph.nodes, matches_node) && std::ranges::none_of(graph.values, matches_value)) {
      unused.push_back(&exception);
    }
  }
  return unused;
}

Emulation::Emulation(const Graph& graph, const Precision& precision) : graph_(graph), precision_(precision) {
  extend();
}

void Emulation::extend() {
  readers_.resize(graph_.values.size());
  storage_.resize(graph_.values.size());
  for (; known_nodes_ < graph_.nodes.size(); ++known_nodes_) {
    const Node& node = graph_.nodes[known_nodes_];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNoValue && !node.op->is_setting(i)) readers_[node.inputs[i]].push_back(known_nodes_);
    }
  }
}

Array Emulation::admit(const Value& value, Array array) {
  const auto id = static_cast<ValueId>(&value - graph_.values.data());
  if (!array.is_float()) return array;
  const Arithmetic arithmetic = arithmetic_of_source(id, array.declared());
  // Rounding a weight to its own format would only copy it.
  const Storage storage = storage_in(arithmetic, array.declared());
  if (value.constant && storage == Storage{value.constant->format()} && !arithmetic.saturate) {
    storage_[id] = storage;
    return array;
  }
  return store(id, array, arithmetic);
}

std::vector<Array> Emulation::evaluate(const Node& node, std::span<const Array> inputs) {
  const Arithmetic arithmetic = arithmetic_of(graph_, node, precision_);
  std::array<std::optional<Format>, 2> stored;
  for (size_t i = 0; i < std::min(stored.size(), node.inputs.size()); ++i) {
    const auto& storage = node.inputs[i] == kNoValue ? std::nullopt : storage_[node.inputs[i]];
    if (storage && !storage->scaled) stored[i] = storage->format;
  }
  NodeEmulation inside(arithmetic, losses_.empty() ? nullptr : &pending_);
  std::vector<Array> results = inside.evaluate(node, inputs, stored);

  for (size_t i = 0; i < results.size(); ++i) {
    const ValueId id = node.outputs[i];
    if (id == kNoValue || graph_.values[id].temporary) continue;
    if (!losses_.empty()) losses_[id] = std::exchange(pending_, {});
    if (!results[i].is_float()) continue;
    const Storage storage = storage_in(arithmetic, results[i].declared());
    if (only_moves_stored_values(node, inputs, storage)) {
      storage_[id] = storage;
    } else {
      results[i] = store(id, results[i], arithmetic);
    }
  }
  return results;
}

Tensor Emulation::stored(ValueId id, const Array& array) const {
  if (!array.is_float()) return array.to_tensor();
  const Storage storage = storage_[id].value_or(Storage{Format::f64});
  const Array wide = array.as(Element::f64);
  if (storage.format == Format::f64) return wide.to_tensor();
  const Format format = storage.scaled || storage.format == Format::tf32 ? Format::f32 : storage.format;
  return Tensor::from_values(format, array.shape(), wide.values<double>());
}

Emulation::Storage Emulation::storage_in(const Arithmetic& arithmetic, Format declared) {
  if (arithmetic.storage == Format::f64) return {Format::f64};
  const Format format = arithmetic.stored_format(declared);
  // A value that the model itself declares in 8 bits or fewer comes with the model's own scales.
  if (info(declared).bits <= 8) return {format};
  return {format, arithmetic.is_scaled(format), arithmetic.flush_to_zero};
}

// An input or a weight follows an override that names it, and otherwise the reader that stores the most bits.
Arithmetic Emulation::arithmetic_of_source(ValueId id, Format declared) const {
  const std::string& name = graph_.values[id].name;
  const auto names_it = [&](const Precision::Override& exception) { return exception.matches("", {{name}}); };
  if (std::ranges::any_of(precision_.overrides, names_it)) return precision_.at("", name);
  // A port does not round settings such as an exponent or the scales of a Resize.
  const bool is_output = std::ranges::count(graph_.outputs, id) > 0;
  if (readers_[id].empty() && !is_output && precision_.base.storage != Format::f64) return {};

  std::optional<Arithmetic> widest;
  const auto bits = [&](const Arithmetic& arithmetic) { return info(arithmetic.stored_format(declared)).bits; };
  for (const size_t reader : readers_[id]) {
    Arithmetic arithmetic = arithmetic_of(graph_, graph_.nodes[reader], precision_);
    if (!widest || bits(arithmetic) > bits(*widest)) widest = std::move(arithmetic);
  }
  return widest.value_or(precision_.base);
}

// A node that only moves values which are already in its storage format needs no rounding. With scales it must have
// none, because rounding would choose the scales afresh.
bool Emulation::only_moves_stored_values(const Node& node, std::span<const Array> inputs,
                                         const Storage& storage) const {
  bool moves_any = false;
  for (size_t i = 0; node.op->role == Role::movement && i < inputs.size(); ++i) {
    if (!inputs[i] || !inputs[i].is_float() || node.op->is_setting(i)) continue;
    if (storage_[node.inputs[i]] != storage) return false;
    moves_any = true;
  }
  return moves_any;
}

Array Emulation::store(ValueId id, const Array& array, const Arithmetic& arithmetic) {
  const Storage storage = storage_in(arithmetic, array.declared());
  storage_[id] = storage;
  RangeLoss* loss = losses_.empty() ? nullptr : &losses_[id].stored;
  return converted(array, storage.format, RoundingMode::nearest_even,
                   info(array.declared()).bits <= 8 ? Arithmetic() : arithmetic, loss);
}

}  // namespace ulpscope
