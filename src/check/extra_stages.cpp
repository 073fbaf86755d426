#include "check/extra_stages.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "graph/operator.h"

namespace ulpscope {
namespace {

// Returns the graph with each value's modules written out. They are otherwise inferred from the nodes' origins, and
// added nodes would change that inference.
Graph graph_with_modules(const GraphModel& model) {
  Graph graph = model.graph();
  for (size_t stage = 0; stage < model.stages().size(); ++stage)
    graph.values[model.value_of(stage)].modules = model.stages()[stage].aliases;
  return graph;
}

// The modules of a stage in the order in which they returned it, and then the model itself.
std::vector<std::string> names_in_order(const StageInfo& stage) {
  std::vector<std::string> names(stage.aliases.rbegin(), stage.aliases.rend());
  if (stage.kind == StageKind::output && std::ranges::count(names, stage.name) == 0) names.push_back(stage.name);
  return names;
}

// The last `length` positions along an axis of a value, as a value of their own.
struct Splice {
  ValueId last = kNoValue;
  int axis = 0;
  int64_t length = 0;
};

// Adds the nodes of each splice. Later nodes read the earlier positions joined to the last ones, so that the walk can
// go on from the port's values of the last positions.
void splice_in(Graph& graph, const std::map<ValueId, Splice>& splices, int64_t count) {
  const auto literal = [&](int64_t number) {
    return graph.add(
        {.constant = Tensor::from_values(Format::i64, {1}, {{static_cast<double>(number)}}), .temporary = true});
  };
  std::map<ValueId, ValueId> rejoined;
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (ValueId& id : node.inputs) id = rejoined.contains(id) ? rejoined[id] : id;
    graph.nodes.push_back(node);
    const auto add = [&](std::string_view op, std::vector<ValueId> inputs, ValueId result, Attributes attributes = {}) {
      graph.nodes.push_back({.op = find_operator(op),
                             .inputs = std::move(inputs),
                             .outputs = {result},
                             .attributes = std::move(attributes),
                             .guard = node.guard,
                             .origin = {.line = node.origin.line}});
      return result;
    };
    for (const ValueId whole : node.outputs) {
      if (!splices.contains(whole)) continue;
      const auto [last, axis, length] = splices.at(whole);
      add("Slice", {whole, literal(count - length), literal(count), literal(axis)}, last);
      const ValueId first =
          add("Slice", {whole, literal(0), literal(count - length), literal(axis)}, graph.add({.temporary = true}));
      rejoined[whole] = add("Concat", {first, last}, graph.add({.temporary = true}), {{"axis", int64_t{axis}}});
      std::ranges::replace(graph.outputs, whole, last);
    }
  }
}

}  // namespace

std::shared_ptr<const GraphModel> with_stages_for_aliases(const GraphModel& model, const Trace& port) {
  std::unordered_map<std::string, int> in_port;
  std::unordered_map<std::string, int> in_model;
  for (const NamedTensor& entry : port.entries) ++in_port[entry.name];
  for (const StageInfo& stage : model.stages()) {
    for (const std::string& name : names_in_order(stage)) ++in_model[name];
  }
  std::map<ValueId, std::vector<std::string>> dumped_names;
  for (size_t stage = 0; stage < model.stages().size(); ++stage) {
    std::vector<std::string> names = names_in_order(model.stages()[stage]);
    std::erase_if(names, [&](const std::string& name) { return in_port[name] != 1 || in_model[name] != 1; });
    if (names.size() > 1 && model.stages()[stage].is_computed()) dumped_names[model.value_of(stage)] = std::move(names);
  }
  if (dumped_names.empty()) return nullptr;

  // The value itself stays the last of its copies, so that whatever reads it does not change.
  Graph graph = graph_with_modules(model);
  for (Node& node : std::exchange(graph.nodes, {})) {
    std::vector<Node> copies;
    for (ValueId& result : node.outputs) {
      const auto found = dumped_names.find(result);
      if (found == dumped_names.end()) continue;
      const std::vector<std::string>& names = found->second;
      Value& last = graph.values[result];
      std::erase_if(last.modules,
                    [&](const auto& name) { return std::count(names.begin(), names.end() - 1, name) > 0; });
      if (std::ranges::count(names, last.name) > 0) last.name = names.back();
      for (auto name = names.rbegin() + 1; name != names.rend(); ++name) {
        const ValueId source = graph.add({.name = *name, .modules = {*name}});
        copies.push_back({.op = find_operator("Identity"),
                          .inputs = {source},
                          .outputs = {result},
                          .guard = node.guard,
                          .origin = {.line = node.origin.line}});
        result = source;
      }
    }
    graph.nodes.push_back(std::move(node));
    graph.nodes.insert(graph.nodes.end(), copies.rbegin(), copies.rend());
  }
  return std::make_shared<GraphModel>(std::move(graph));
}

std::shared_ptr<const GraphModel> with_last_tokens(const Bound<GraphModel>& reference, const Tokens& tokens,
                                                   const Trace& port, Pairing& pairing) {
  const GraphModel& model = *reference.model;
  std::set<size_t> short_pairs;
  for (const Pair& pair : pairing.pairs) {
    const NamedTensor& entry = port.entries[pair.port];
    const bool is_short =
        entry.joined_tokens > 0 ? entry.joined_tokens < tokens.count() : !tokens.may_all_be_in(entry.tensor.shape());
    if (is_short && pair.last_tokens == 0 && !entry.is_kernel_result && !entry.headerless &&
        model.stages()[pair.reference].is_computed())
      short_pairs.insert(pair.reference);
  }
  if (short_pairs.empty()) return nullptr;
  std::map<size_t, Shape> shapes;
  reference.run(
      Precision::f64(), [&](size_t stage) { return short_pairs.contains(stage); },
      [&](size_t stage, const Tensor& value) { shapes[stage] = value.shape(); });

  Graph graph = graph_with_modules(model);
  std::map<ValueId, Splice> splices;
  std::vector<ValueId> paired;
  for (Pair& pair : pairing.pairs) {
    paired.push_back(model.value_of(pair.reference));
    const auto shape = shapes.find(pair.reference);
    const int64_t held = shape == shapes.end() ? 0 : tokens.last_held(shape->second, port.entries[pair.port]);
    if (held == 0) continue;
    const ValueId whole = paired.back();
    paired.back() = graph.add(Value(graph.values[whole]));
    splices[whole] = {paired.back(), tokens.axis_in(shape->second, tokens.count()).value_or(0), held};
    pair.last_tokens = held;
  }
  if (splices.empty()) return nullptr;
  splice_in(graph, splices, tokens.count());

  auto extended = std::make_shared<GraphModel>(std::move(graph));
  std::vector<size_t> stage_of(extended->graph().values.size());
  for (size_t stage = 0; stage < extended->stages().size(); ++stage) stage_of[extended->value_of(stage)] = stage;
  for (size_t i = 0; i < paired.size(); ++i) pairing.pairs[i].reference = stage_of[paired[i]];
  return extended;
}

}  // namespace ulpscope
