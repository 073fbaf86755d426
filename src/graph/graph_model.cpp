#include "graph/graph_model.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "graph/emulation.h"
#include "graph/evaluator.h"
#include "graph/factors.h"

namespace ulpscope {
namespace {

bool is_inside(std::string_view path, std::string_view module) {
  return path.starts_with(module) && (path.size() == module.size() || path[module.size()] == '.');
}

// Returns, for each value, the modules whose result it is, outermost first. Few graphs record this. But exporters keep
// the order of execution, so a call of a module is a run of nodes inside it, and its result is that of the last node.
std::vector<std::vector<std::string>> module_results(const Graph& graph) {
  std::vector<std::vector<std::string>> modules(graph.values.size());
  std::ranges::transform(graph.values, modules.begin(), &Value::modules);
  if (!std::ranges::all_of(modules, &std::vector<std::string>::empty)) return modules;
  std::string_view next;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const std::string_view path = node->origin.module;
    if (path.empty() || node->outputs.empty() || node->outputs[0] == kNoValue) continue;
    for (size_t end = 0; end != std::string_view::npos;) {
      end = path.find('.', end + 1);
      const std::string_view module = path.substr(0, end);
      if (!is_inside(next, module)) modules[node->outputs[0]].emplace_back(module);
    }
    next = path;
  }
  return modules;
}

}  // namespace

Array input_array(const Tensor& tensor, Format format) {
  Array array = Array::from(tensor);
  if (array.is_float() != is_float(format)) array = array.as(is_float(format) ? Element::f64 : Element::i64);
  return array.redeclared(format);
}

class GraphModel::VerifyingEmulation : public Emulation {
 public:
  VerifyingEmulation(const GraphModel& model, const Precision& precision)
      : Emulation(model.graph(), precision), model_(model) {}

  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override {
    std::vector<Array> results = Emulation::evaluate(node, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != kNoValue) model_.verify(node.outputs[i], results[i]);
    }
    return results;
  }

 private:
  const GraphModel& model_;
};

GraphModel::GraphModel(Graph graph) : graph_(std::move(graph)) {
  mark_factors(graph_);
  auto modules = module_results(graph_);
  std::vector<bool> listed(graph_.values.size());
  const auto list = [&](ValueId id, StageKind kind, const Node* writer = nullptr) {
    if (id == kNoValue || listed[id] || graph_.values[id].temporary) return;
    listed[id] = true;
    if (std::ranges::count(graph_.outputs, id) != 0) kind = StageKind::output;
    stages_.push_back({graph_.values[id].name, kind, std::move(modules[id])});
    stages_.back().parts = graph_.values[id].parts;
    if (writer != nullptr) {
      stages_.back().origin = writer->origin.line;
      stages_.back().operation = writer->operation();
    }
    stage_values_.push_back(id);
  };
  for (const GraphInput& input : graph_.inputs) {
    inputs_.push_back(input.info);
    list(input.value, StageKind::input);
  }
  for (const Node& node : graph_.nodes) {
    for (const ValueId id : node.inputs) list(id, StageKind::weight);
    for (const ValueId id : node.outputs) list(id, StageKind::inner, &node);
  }
  for (const ValueId id : graph_.outputs) list(id, StageKind::output);
}

const StageInfo* GraphModel::stage_of(ValueId id) const {
  const auto found = std::ranges::find(stage_values_, id);
  return found == stage_values_.end() ? nullptr : &stages_[found - stage_values_.begin()];
}

std::vector<Array> GraphModel::bind(std::span<const Tensor> inputs) const {
  std::vector<Array> known(graph_.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) known[graph_.inputs[i].value] = input_array(inputs[i], inputs_[i].format);
  return known;
}

void GraphModel::run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const {
  require_weight_types(graph_, precision);
  VerifyingEmulation emulation(*this, precision);
  if (sink.wants_losses()) emulation.watch_ranges();
  for (const Precision::Override* unused : unused_overrides(graph_, precision)) {
    sink.note("the override for " + unused->target_text() + " matches nothing in this model");
  }
  std::vector<Array> known = with_inputs_admitted(graph_, bind(inputs), emulation);
  std::vector<ValueId> wanted;
  std::vector<size_t> stage_of(graph_.values.size());
  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    stage_of[stage_values_[stage]] = stage;
    if (sink.wants(stage)) wanted.push_back(stage_values_[stage]);
  }
  evaluate(graph_, std::move(known), wanted, emulation, [&](ValueId id, Array& value) {
    const auto replacement = sink.take(stage_of[id], emulation.stored(id, value));
    if (replacement) value = Array::from(*replacement).reshaped(value.shape()).redeclared(value.declared());
  });
  for (size_t stage = 0; sink.wants_losses() && stage < stages_.size(); ++stage) {
    sink.take_losses(stage, emulation.losses(stage_values_[stage]));
  }
}

}  // namespace ulpscope
