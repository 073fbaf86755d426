#include "noise/history.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/buffer.h"
#include "graph/evaluator.h"
#include "graph/factors.h"
#include "graph/operator.h"
#include "graph/schedule.h"
#include "noise/masks.h"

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

void History::anchor(ValueId id, const Tensor& values, const Grid& grid, bool has_masks) {
  drop(id);
  records_[id].anchor = {values, grid, has_masks};
}

const Node* History::original(const Subgraph& region, const Node& node) const {
  for (const ValueId id : node.outputs) {
    const Node* own = id == kNoValue ? nullptr : writer(region.sources[id]);
    if (own != nullptr && own->op == node.op) return own;
  }
  return nullptr;
}

Branch History::branch_in(const Subgraph& region) const {
  Branch part;
  for (size_t i = 0; !branch_.empty() && i < region.graph.nodes.size(); ++i) {
    const Node& node = region.graph.nodes[i];
    if (const auto choice = branch_.find(original(region, node)); choice != branch_.end()) part[&node] = choice->second;
  }
  return part;
}

void History::forget_results() {
  for (ValueId id = 0; id < std::ssize(records_); ++id) {
    if (writer(id) != nullptr) drop(id);
  }
}

void History::release(std::span<const ValueId> values) {
  // A value and its reshaped forms share one buffer. All but one of them are dropped first, so that this sharing is not
  // mistaken for a use by the walk.
  std::unordered_set<const std::byte*> seen;
  for (const ValueId id : values) {
    if (id == kNoValue || !is_data(id) || !records_[id].kept) continue;
    const Array& kept = records_[id].kept;
    if (kept.source() != nullptr || !seen.insert(kept.bytes()).second) drop(id);
  }
  for (const ValueId id : values) {
    if (id != kNoValue && is_data(id) && !records_[id].kept.is_shared()) drop(id);
  }
}

void History::keep(ValueId id, const Array& value) {
  drop(id);
  records_[id].kept = value;
  kept_.emplace(bytes_in(value), id);
  kept_bytes_ += bytes_in(value);
  // The largest values are dropped first. What stays is the narrow stream between layers, from which the rest is soon
  // computed again.
  while (kept_bytes_ > std::min(kMostKeptBytes, memory_budget() / 8)) drop(kept_.rbegin()->second);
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
  Ensemble anchor = Ensemble::rounded(values.is_float() ? values : values.as(Element::f64), record.anchor->grid,
                                      Seed().then(id).then(kCopies));
  if (record.anchor->has_masks) anchor.mask = very_negative_part(anchor.exact);
  return anchor;
}

Array History::value(ValueId id) {
  if (records_[id].kept) return records_[id].kept;
  const auto anchor = anchored(id);
  if (!anchor && inputs_[id]) return inputs_[id];
  const auto& constant = graph().values[id].constant;
  // A weight is kept too, since a load may be a copy.
  const Array computed = anchor     ? anchor->exact
                         : constant ? Array::encoded(*constant)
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
  // What a rewrite reads has its exact value, so that the result does not depend on what there was room to keep.
  for (const Node& node : region.graph.nodes) {
    const bool is_changed =
        std::ranges::any_of(node.outputs, [&](ValueId id) { return id != kNoValue && region.changed[id]; });
    for (const ValueId id : node.inputs) {
      if (is_changed && id != kNoValue && !region.changed[id] && !known[id]) known[id] = value(region.sources[id]);
    }
  }
  // Only the inputs that are still read are worth decoding.
  for (const ScheduledNode& step :
       schedule(region.graph, region.graph.outputs, [&](ValueId id) { return bool{known[id]}; })) {
    for (const ValueId id : step.node->inputs) {
      const ValueId source = id == kNoValue ? kNoValue : region.sources[id];
      if (source == kNoValue) continue;
      if (inputs_[source] || records_[source].anchor || graph().values[source].constant) known[id] = value(source);
    }
  }
  Context plain(working);
  const Branch branch = branch_in(region);
  BranchContext context(plain, branch);
  Array result;
  ulpscope::evaluate(region.graph, std::move(known), region.graph.outputs, context,
                     [&](ValueId, Array& value) { result = value; });
  return result;
}

int64_t History::terms_of(const Node& node) const {
  const NoiseRule rule = node.op->noise;
  if (node.inputs.empty() || !has(node.inputs[0]) || shape(node.inputs[0]).empty() || !has(node.outputs[0])) return 0;
  const Shape& first = shape(node.inputs[0]);
  if (node.is(Family::product) && node.inputs.size() > 1) return terms_of_product(node, first, shape(node.inputs[1]));
  if (node.is(Family::product) || node.is(Family::softmax) || node.is(Family::norm)) return first.back();
  if (rule == NoiseRule::running_sum) return std::ranges::max(first);
  const bool reduces = rule == NoiseRule::sum || rule == NoiseRule::mean || rule == NoiseRule::relative_sum;
  return reduces ? element_count(first) / std::max<int64_t>(element_count(shape(node.outputs[0])), 1) : 0;
}

double History::work_of(const Subgraph& region, bool changed_only) const {
  constexpr double kOverhead = 2000;
  constexpr double kProductsPerOperation = 24;
  double work = 0;
  for (const Node& node : region.graph.nodes) {
    const ValueId result = node.outputs[0];
    if (result == kNoValue || region.sources[result] == kNoValue || (changed_only && !region.changed[result])) continue;
    // The cost is taken from the node of the whole graph, since a rewritten node costs about as much as the one that it
    // replaces.
    const Node& own = *writer(region.sources[result]);
    const Shape& extents = shape(region.sources[result]);
    const auto terms = static_cast<double>(own.is(Family::product) && own.inputs.size() > 1 ? terms_of(own) : 0);
    work += kOverhead + static_cast<double>(element_count(extents)) * (1 + terms / kProductsPerOperation);
    // With few rows, reading the weight is most of a product.
    if (terms > 0) work += static_cast<double>(element_count(shape(own.inputs[1])));
  }
  return work;
}

}  // namespace ulpscope
