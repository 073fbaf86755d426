#include "pairing/graphs/graph_run.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/operator.h"
#include "graph/traversal.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

constexpr int64_t kLongestShape = 64;

bool have_equal_values(const Array& a, const Array& b) {
  if (!a || !a.is_float() || a.size() != b.size()) return false;
  for (int64_t i = 0; a.bytes() != b.bytes() && i < a.size(); ++i) {
    if (a.at(i) != b.at(i)) return false;
  }
  return true;
}

bool is_cast(const Node& node) { return node.is(Family::cast); }

class GraphRunner : public Traversal<Array> {
 public:
  GraphRunner(GraphRun& graph_run, FunctionRef<void(double)> progress)
      : Traversal(graph_run.graph()), graph_run_(graph_run), progress_(progress), ancestries_(graph_run.givens.size()) {
    for (const GraphInput& input : graph().inputs) {
      ancestries_[input.value] = {.is_dependent = true, .is_known = true};
      note_type(input.value, graph_run.givens[input.value]);
    }
  }

 protected:
  Array load(ValueId id, const Tensor& constant) override {
    Array array = Array::from(constant);
    note_type(id, array);
    const auto is_infinite = [](float x) { return std::isinf(x); };
    if (array.element() != Element::f32 || std::ranges::none_of(array.values<float>(), is_infinite)) return array;
    array = unshared(std::move(array), Element::f32);
    const auto largest = static_cast<float>(max_finite(Format::f32));
    for (float& x : array.writable<float>()) x = std::clamp(x, -largest, largest);
    return graph_run_.givens[id] = array;
  }

  std::vector<Array> compute(const Node& node, std::span<Array> operands) override {
    std::vector<Array> results = context_.evaluate(node, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != kNoValue) record(node, operands, node.outputs[i], results[i]);
    }
    return results;
  }

  Array as_condition(const Array& value) const override { return value; }

  void observe(ValueId id, Array& value) override {
    for (size_t i = 0; i < graph().outputs.size(); ++i) {
      if (graph().outputs[i] == id) graph_run_.outputs[i] = value;
    }
  }

  void advanced(double fraction_done) override { progress_(fraction_done); }

 private:
  // Where a value that is no data stage comes from.
  struct Ancestry {
    // Whether the value depends on the values of an input, and not just on its shape.
    bool is_dependent = false;
    // Whether the value equals an input or a data stage.
    bool is_known = false;
    bool only_moves = true;
    std::vector<size_t> data_stages;
  };

  void note_type(ValueId id, const Array& value) {
    graph_run_.format_of[id] = value.declared();
    graph_run_.shape_of[id] = value.shape();
    graph_run_.narrowest = coarser_format(graph_run_.narrowest, value.declared());
  }

  Ancestry ancestry_of(const Node& node) const {
    Ancestry all{.only_moves = node.op->role == Role::movement || is_cast(node)};
    if (node.is(Family::extent)) return all;
    for (const ValueId id : std::span(node.inputs).first(node.is("CastLike") ? 1 : node.inputs.size())) {
      if (id == kNoValue || !ancestries_[id].is_dependent) continue;
      all.is_dependent = true;
      all.only_moves &= ancestries_[id].only_moves;
      all.data_stages.insert(all.data_stages.end(), ancestries_[id].data_stages.begin(),
                             ancestries_[id].data_stages.end());
    }
    std::ranges::sort(all.data_stages);
    all.data_stages.erase(std::ranges::unique(all.data_stages).begin(), all.data_stages.end());
    return all;
  }

  void record(const Node& node, std::span<const Array> operands, ValueId id, const Array& result) {
    note_type(id, result);
    ancestries_[id] = ancestry_of(node);
    if (!result.is_float() && result.size() <= kLongestShape && ancestries_[id].data_stages.empty()) {
      graph_run_.givens[id] = result;
    }
    if (!result.is_float() || !ancestries_[id].is_dependent) return;
    Fingerprint fingerprint(result);
    // Adding zeros makes a copy too. But the square of zeros is no copy of them: other inputs would tell them apart.
    const bool may_be_copy = node.op->role == Role::movement || is_cast(node) || !fingerprint.is_featureless;
    for (size_t i = 0; may_be_copy && i < operands.size(); ++i) {
      const ValueId source = node.inputs[i];
      if (source == kNoValue || !ancestries_[source].is_known || !have_equal_values(operands[i], result)) continue;
      return record_copy(id, source);
    }
    if (!graph().values[id].temporary) record_data_stage({id, id, &node, std::move(fingerprint)});
  }

  void record_copy(ValueId id, ValueId source) {
    ancestries_[id] = ancestries_[source];
    const auto index = graph_run_.data_stage_of[id] = graph_run_.data_stage_of[source];
    if (!index || graph().values[id].temporary) return;
    ValueId& stored = graph_run_.data_stages[*index].stored;
    const Format format = graph_run_.format_of[stored].value_or(Format::f64);
    if (coarser_format(format, graph_run_.format_of[id].value_or(format)) != format) stored = id;
  }

  void record_data_stage(DataStage data_stage) {
    const size_t index = graph_run_.data_stages.size();
    Ancestry& ancestry = ancestries_[data_stage.id];
    data_stage.only_moves = ancestry.only_moves;
    data_stage.parents = std::move(ancestry.data_stages);
    for (const size_t parent : data_stage.parents) graph_run_.data_stages[parent].children.push_back(index);
    ancestry = {.is_dependent = true, .is_known = true, .data_stages = {index}};
    graph_run_.data_stage_of[data_stage.id] = index;
    graph_run_.data_stages.push_back(std::move(data_stage));
  }

  GraphRun& graph_run_;
  FunctionRef<void(double)> progress_;
  std::vector<Ancestry> ancestries_;
  Context context_{Element::f32};
};

}  // namespace

GraphRun::GraphRun(const GraphModel& given, std::span<const Tensor> inputs, FunctionRef<void(double)> progress)
    : model(given),
      outputs(graph().outputs.size()),
      writer_of(writers(graph())),
      format_of(graph().values.size()),
      shape_of(graph().values.size()),
      data_stage_of(graph().values.size()),
      givens(given.bind(inputs)) {
  GraphRunner(*this, progress).run(givens, graph().outputs);
}

Format coarser_format(Format current, Format other) {
  const bool counts = is_float(other) && info(other).bits >= 16;
  return counts && info(other).fraction_bits < info(current).fraction_bits ? other : current;
}

}  // namespace ulpscope
