#include "noise/history.h"

#include <utility>

#include "graph/evaluator.h"
#include "graph/schedule.h"

namespace ulpscope {
namespace {

constexpr size_t kMostKeptBytes = size_t{384} << 20;

size_t bytes_in(const Array& array) { return array.size() * bytes_of(array.element()); }

}  // namespace

History::History(const Graph& graph, std::vector<Array> inputs, const Precision& precision)
    : GraphFacts(graph),
      precision_(precision),
      traits_(value_traits(graph, inputs)),
      inputs_(std::move(inputs)),
      records_(graph.values.size()) {
  for (size_t id = 0; id < records_.size(); ++id) {
    if (const auto& constant = graph.values[id].constant) records_[id] = {constant->shape(), constant->format()};
    if (inputs_[id]) records_[id] = {inputs_[id].shape(), inputs_[id].declared()};
  }
}

void History::remember(ValueId id, const Array& value) {
  records_[id].shape = value.shape();
  records_[id].declared = value.declared();
  keep(id, value);
}

void History::anchor(ValueId id, const Tensor& values, const Grid& grid) {
  drop(id);
  records_[id].anchor = {values, grid};
}

void History::release(std::span<const ValueId> values) {
  for (const ValueId id : values) {
    if (id != kNoValue && is_data(id) && !records_[id].kept.is_shared()) drop(id);
  }
}

void History::keep(ValueId id, const Array& value) {
  drop(id);
  records_[id].kept = value;
  kept_.emplace(bytes_in(value), id);
  kept_bytes_ += bytes_in(value);
  // The largest go first. What stays is the narrow stream between layers, from which the rest is soon computed again.
  while (kept_bytes_ > kMostKeptBytes) drop(kept_.rbegin()->second);
}

void History::drop(ValueId id) {
  const Array value = std::exchange(records_[id].kept, {});
  kept_.erase({bytes_in(value), id});
  kept_bytes_ -= bytes_in(value);
}

bool History::has(ValueId id) const { return id != kNoValue && records_[id].shape; }

const Shape& History::shape(ValueId id) const {
  static const Shape kUnknown;
  const auto& shape = records_[id].shape;
  return shape ? *shape : kUnknown;
}

bool History::is_float(ValueId id) const { return has(id) && ulpscope::is_float(records_[id].declared); }

std::optional<double> History::scalar(ValueId id) {
  if (!has(id) || is_data(id) || element_count(shape(id)) != 1) return std::nullopt;
  return value(id).at(0);
}

std::optional<Ensemble> History::anchored(ValueId id) const {
  const Record& record = records_[id];
  if (!record.anchor) return std::nullopt;
  Array values = Array::from(record.anchor->values).redeclared(record.declared);
  if (!is_float(id)) return Ensemble{.exact = values.as(Element::i64)};
  // The dump may be a rounded copy of what the port went on with.
  return Ensemble::rounded(values.is_float() ? values : values.as(Element::f64), record.anchor->grid,
                           Seed().then(id).then(kCopies));
}

Array History::value(ValueId id) {
  if (records_[id].kept) return records_[id].kept;
  const auto anchor = anchored(id);
  if (!anchor && inputs_[id]) return inputs_[id];
  const auto& constant = graph().values[id].constant;
  // A weight is kept too: ONNX files do not align them, so each load is a copy.
  const Array computed = anchor     ? anchor->exact
                         : constant ? Array::from(*constant)
                                    : evaluate(region(id, Rewrite(graph())), Element::f64);
  keep(id, computed);
  return computed;
}

Subgraph History::region(ValueId result, const Rewrite& rewrite) const {
  return rewrite.extract(result, all_writers(), [&](ValueId id) {
    if (!has(id)) return Boundary::absent;
    return inputs_[id] || records_[id].anchor ? Boundary::input : Boundary::inside;
  });
}

std::vector<Array> History::inputs_of(const Subgraph& region) {
  std::vector<Array> known(region.graph.values.size());
  for (const GraphInput& input : region.graph.inputs) known[input.value] = value(region.sources[input.value]);
  return known;
}

Array History::evaluate(const Subgraph& region, Element working) {
  std::vector<Array> known(region.graph.values.size());
  for (size_t id = 0; id < known.size(); ++id) {
    if (!region.changed[id]) known[id] = records_[region.sources[id]].kept;
  }
  // Of the inputs, only those that are still read are worth decoding.
  for (const Step& step : schedule(region.graph, region.graph.outputs, [&](ValueId id) { return bool{known[id]}; })) {
    for (const ValueId id : step.node->inputs) {
      const ValueId source = id == kNoValue ? kNoValue : region.sources[id];
      if (source == kNoValue) continue;
      if (inputs_[source] || records_[source].anchor || graph().values[source].constant) known[id] = value(source);
    }
  }
  Context context(working);
  Array result;
  ulpscope::evaluate(region.graph, std::move(known), region.graph.outputs, context,
                     [&](ValueId, Array& value) { result = value; });
  return result;
}

}  // namespace ulpscope
