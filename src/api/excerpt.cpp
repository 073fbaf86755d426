#include "api/excerpt.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "graph/evaluator.h"
#include "graph/operator.h"
#include "graph/rewrite.h"
#include "graph/schedule.h"
#include "io/encodings.h"
#include "measure/reconcile.h"
#include "noise/value_traits.h"

namespace ulpscope {
namespace {

// What one run of the model shows of a value.
struct ObservedValue {
  bool exists = false;
  Format format = Format::f32;
  Shape shape;
  // Whether the value is true as the condition of a branch.
  bool is_true = false;
  // This is set for a size or an axis. As a constant it does not drag in the earlier stage whose shape it was read
  // from.
  std::optional<Tensor> size;
  // This is set where the excerpt starts or ends: an input of the model, or a stage of the port.
  std::optional<Tensor> given;
};

InputInfo typed_like(std::string name, const ObservedValue& value) {
  InputInfo type{.name = std::move(name), .format = value.format, .shape = std::vector<Dimension>()};
  for (const int64_t extent : value.shape) type.shape->push_back({.extent = extent});
  return type;
}

class ExcerptCutter {
 public:
  ExcerptCutter(const CheckSubject& subject, const Graph& declared, ValueId result, const Precision& precision)
      : subject_(subject),
        graph_(subject.model.graph()),
        declared_(declared),
        result_(result),
        precision_(precision),
        writers_(writers(graph_)),
        values_(graph_.values.size()) {}

  std::optional<Excerpt> cut() {
    run_model();
    if (!values_[result_].exists) return std::nullopt;
    Subgraph part = without_branches().extract(result_, writers_, [&](ValueId id) {
      return id != result_ && (values_[id].given || values_[id].size) ? Boundary::input : Boundary::inside;
    });
    Excerpt excerpt{.output = typed_like(graph_.values[result_].name, values_[result_]),
                    .inputs = {.ordered = true},
                    .actual = *values_[result_].given};
    settle_types(part, excerpt.inputs);
    excerpt.graph = std::move(part.graph);
    excerpt.expected = exact_result(excerpt);
    return excerpt;
  }

 private:
  void run_model() {
    std::vector<Array> known = subject_.model.bind(subject_.inputs);
    const std::vector<ValueTraits> traits = value_traits(graph_, known);
    std::vector<const NamedTensor*> dumps(values_.size());
    for (const Pair& pair : subject_.pairing.pairs) {
      // As in `check`, a mask or an angle is computed even if the port has dumped it.
      const ValueId id = subject_.model.value_of(pair.reference);
      if (id == result_ || traits[id].is_data) dumps[id] = &subject_.port.entries[pair.port];
    }
    for (size_t id = 0; id < values_.size(); ++id) values_[id].exists = graph_.values[id].constant.has_value();
    std::vector<ValueId> wanted;
    wanted.reserve(values_.size());
    for (const GraphInput& input : graph_.inputs) wanted.push_back(input.value);
    for (const ScheduledNode& step : schedule(graph_, {&result_, 1}, [&](ValueId id) { return bool{known[id]}; })) {
      std::ranges::copy_if(step.node->outputs, std::back_inserter(wanted), [](ValueId id) { return id != kNoValue; });
    }
    Context context;
    evaluate(declared_, std::move(known), wanted, context, [&](ValueId id, Array& value) {
      if (value) observe(id, value, dumps[id]);
    });
  }

  void observe(ValueId id, const Array& value, const NamedTensor* dump) {
    ObservedValue& observed = values_[id] = {.exists = true, .format = value.declared(), .shape = value.shape()};
    observed.is_true = value.size() == 1 && value.at(0) != 0;
    if (writers_[id] == nullptr) {
      observed.given = value.to_tensor();
    } else if (dump != nullptr) {
      const Format stored = value.is_float() ? precision_.base.stored_format(value.declared()) : value.declared();
      const Reconciled pair = reconcile({.tensor = converted(value.to_tensor(), stored, {.saturate = true})}, *dump);
      if (pair.shapes_agree() || id == result_) observed.given = pair.port;
    } else if (is_size(*writers_[id], value)) {
      observed.size = value.to_tensor();
    }
  }

  bool is_size(const Node& writer, const Array& value) const {
    const auto is_fixed = [&](ValueId id) { return id == kNoValue || values_[id].size || graph_.values[id].constant; };
    return writer.is(Family::extent) ||
           (!value.is_float() && value.size() <= kMaxRank && std::ranges::all_of(writer.inputs, is_fixed));
  }

  // Each If passes on the results of the branch that was taken.
  Rewrite without_branches() const {
    Rewrite rewrite(graph_);
    for (const Node& node : graph_.nodes) {
      if (!node.is("If") || !values_[node.inputs[0]].exists) continue;
      const size_t first = is_true(node.inputs[0]) ? 1 : 1 + node.outputs.size();
      for (size_t i = 0; i < node.outputs.size() && first + i < node.inputs.size(); ++i) {
        if (node.outputs[i] != kNoValue) rewrite.replace(node.outputs[i], node.inputs[first + i]);
      }
    }
    return rewrite;
  }

  bool is_true(ValueId id) const {
    const auto& constant = graph_.values[id].constant;
    return constant ? constant->values()[0] != 0 : values_[id].is_true;
  }

  // Sizes become constants, and the other boundaries inputs. A replaced weight goes back to the type of the model's.
  void settle_types(Subgraph& part, Trace& inputs) const {
    for (size_t id = 0; id < part.sources.size(); ++id) {
      auto& constant = part.graph.values[id].constant;
      // A check may have added constants of its own.
      if (constant && part.sources[id] < std::ssize(declared_.values))
        constant = converted(*constant, declared_.values[part.sources[id]].constant->format());
    }
    for (const GraphInput& input : std::exchange(part.graph.inputs, {})) {
      const ObservedValue& value = values_[part.sources[input.value]];
      if (value.size) {
        part.graph.values[input.value].constant = value.size;
        continue;
      }
      part.graph.inputs.push_back({input.value, typed_like(input.info.name, value)});
      inputs.entries.push_back({input.info.name, converted(*value.given, value.format)});
    }
  }

  static Tensor exact_result(const Excerpt& excerpt) {
    const GraphModel model(excerpt.graph);
    std::vector<Tensor> inputs;
    inputs.reserve(excerpt.inputs.entries.size());
    for (const NamedTensor& entry : excerpt.inputs.entries) inputs.push_back(entry.tensor);
    Tensor result;
    run_stages(
        model, inputs, Precision::f64(), [&](size_t stage) { return model.stages()[stage].kind == StageKind::output; },
        [&](size_t, const Tensor& value) { result = converted(value, excerpt.output.format); });
    return result;
  }

  const CheckSubject& subject_;
  const Graph& graph_;
  const Graph& declared_;
  ValueId result_;
  const Precision& precision_;
  std::vector<const Node*> writers_;
  std::vector<ObservedValue> values_;
};

}  // namespace

std::optional<Excerpt> cut_out_stage(const CheckSubject& subject, const Graph& declared, const Pair& pair,
                                     const Precision& precision) {
  return ExcerptCutter(subject, declared, subject.model.value_of(pair.reference), precision).cut();
}

}  // namespace ulpscope
