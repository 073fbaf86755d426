#include "check/converted/smooth_twin.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/containers.h"
#include "graph/builder.h"
#include "graph/evaluator.h"
#include "graph/operator.h"
#include "graph/schedule.h"

namespace ulpscope {
namespace {

// Codes, with what turns them into real values. All are values of the port, and the last two may be kNoValue.
struct CodedValue {
  ValueId codes = kNoValue;
  ValueId scale = kNoValue;
  ValueId zero_point = kNoValue;
  Attributes layout;
};

ValueId operand_or_none(const Node& node, size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : kNoValue;
}

// The port's nodes stay, and unrounded codes are computed beside them as floats. Whatever turns codes into real values
// reads those instead, and the nodes that nothing needs any more are dropped at the end.
class TwinBuilder : public NodeBuilder {
 public:
  // If `unbounded` is not null, the quantisers keep their rounding, and those in the set lose only their clipping.
  TwinBuilder(const GraphRun& port, const AbsorbedClamps& clamps, const std::set<ValueId>* unbounded)
      : port_(port), clamps_(clamps), unbounded_(unbounded), is_fixed_(fixed_values(port.graph())) {
    twin_.graph = port.graph();
    graph_.nodes.clear();
    for (const Node& node : port.graph().nodes) {
      if (node.is("QuantizeLinear")) zero_points_.insert(operand_or_none(node, 2));
    }
  }

  SmoothTwin build() && {
    for (const Node& node : port_.graph().nodes) {
      current_ = &node;
      const ValueId result = node.outputs[0];
      const ValueId replacement = result != kNoValue && port_.format_of[result] ? rewrite(node) : kNoValue;
      if (replacement == kNoValue) {
        graph_.nodes.push_back(node);
      } else if (!graph_.nodes.empty() && graph_.nodes.back().outputs[0] == replacement &&
                 !node.is("DequantizeLinear")) {
        graph_.nodes.back().outputs[0] = result;
      } else {
        append_step({.op = find_operator("Identity"), .inputs = {replacement}, .outputs = {result}});
      }
    }
    const std::vector<bool> is_needed = drop_unneeded();
    std::erase_if(twin_.quantisers, [&](const ActivationQuantiser& own) { return !is_needed[own.real]; });
    for (const auto& [id, coded] : weights_) {
      if (is_needed[id]) fold(id, coded);
    }
    return std::move(twin_);
  }

 private:
  struct SmoothCodes {
    ValueId value = kNoValue;
    // The QuantizeLinear that the codes come from, if any.
    const Node* source = nullptr;
    // The real values that the codes stand for. It is set only while the codes are the direct result of `source`.
    ValueId real = kNoValue;
  };

  // Returns what replaces the node's result, or kNoValue if the node stays.
  ValueId rewrite(const Node& node) {
    if (node.is("DequantizeLinear")) {
      const ValueId real = real_values({node.inputs[0], node.inputs[1], operand_or_none(node, 2), scale_layout(node)});
      return node.attributes.has("output_dtype") ? cast(real, node.attributes.format("output_dtype")) : real;
    }
    if (node.is("Mul")) return scaled_product(node);
    const SmoothCodes* first = node.inputs.empty() ? nullptr : smooth(node.inputs[0]);
    const bool leaves_codes =
        node.is_any_of({"ArgMax", "ArgMin"}) || (node.is("Cast") && is_float(format(node.outputs[0])));
    if (first != nullptr && leaves_codes) return op(node.op->name, {first->value}, node.attributes);
    if (node.is("QuantizeLinear")) {
      add_quantiser(node);
    } else if (is_integer_product(node)) {
      smooth_[node.outputs[0]] = {real_product(node, kNoValue, kNoValue)};
    } else if (!node.is("If")) {
      follow_codes(node);
    }
    return kNoValue;
  }

  void add_quantiser(const Node& node) {
    const ValueId codes = node.outputs[0];
    if (is_fixed_[codes] || zero_points_.contains(codes) || !is_float(format(node.inputs[0]))) return;
    const ValueId real = clamped_operand(node);
    twin_.quantisers.push_back({codes, real});
    const ValueId scale = cast(node.inputs[1], Format::f32);
    const ValueId zero_point = operand_or_none(node, 2);
    const ValueId offset =
        zero_point == kNoValue ? kNoValue : op("Neg", {op("Mul", {cast(zero_point, Format::f32), scale})});
    // DequantizeLinear lays the scales out, and (x + zero point * scale) / scale is the code before it is rounded.
    const ValueId unrounded = op("DequantizeLinear", {real, op("Reciprocal", {scale}), offset}, scale_layout(node));
    if (unbounded_ == nullptr) {
      smooth_[codes] = {unrounded, &node, real};
      return;
    }
    ValueId rounded = cast(op("QuantizeLinear", {real, node.inputs[1], zero_point}, node.attributes), Format::f32);
    if (unbounded_->contains(codes)) {
      const Interval ends = code_range(format(codes));
      const ValueId inside = op("Clip", {unrounded, number(ends.low), number(ends.high)});
      rounded = op("Add", {rounded, op("Sub", {unrounded, inside})});
    }
    smooth_[codes] = {rounded, &node};
  }

  // A lowered operator shows only its codes, so the real values take their name and become a stage.
  ValueId clamped_operand(const Node& quantiser) {
    const ValueId x = quantiser.inputs[0];
    const ValueId codes = quantiser.outputs[0];
    const auto clamp = clamps_.find(codes);
    const bool is_clamped = clamp != clamps_.end();
    ValueId real = kNoValue;
    if (!is_clamped) {
      real = op("Identity", {x});
    } else if (const Interval bounds = clamp->second.bounds; bounds.low == 0 && std::isinf(bounds.high)) {
      real = op("Relu", {x});
    } else {
      real = op("Clip", {x, number(bounds.low), number(bounds.high)});
    }
    std::vector<Value>& values = graph_.values;
    if (is_clamped && values[x].name == clamp->second.name && !is_output(x)) {
      // The converter gave the name of the clamp's result to its operand.
      values[real] = values[x];
      values[x].name += "/unclamped";
    } else if (!values[codes].temporary && !is_output(codes) && (is_clamped || values[x].temporary)) {
      values[is_clamped ? real : x] = values[codes];
      values[codes].temporary = true;
    }
    return real;
  }

  // Repeats a node that moves or selects codes, such as a Transpose or a MaxPool, on the unrounded ones.
  void follow_codes(const Node& node) {
    const Format own = format(node.outputs[0]);
    const auto holds_codes = [&](ValueId id) { return id != kNoValue && port_.format_of[id] == own; };
    const auto first = std::ranges::find_if(node.inputs, [&](ValueId id) { return holds_codes(id) && smooth(id); });
    if (first == node.inputs.end() || node.is(Family::cast)) return;
    Node copy = node;
    for (ValueId& id : copy.inputs) {
      if (holds_codes(id)) id = smooth(id) != nullptr ? smooth(id)->value : cast(id, Format::f32);
    }
    const Values results = add_node(std::move(copy));
    for (size_t i = 0; i < results.size(); ++i) {
      if (holds_codes(node.outputs[i])) smooth_[node.outputs[i]] = {results[i], smooth(*first)->source};
    }
  }

  ValueId real_values(const CodedValue& coded) {
    const bool has_fixed_scale = is_fixed(coded.scale) && is_fixed(coded.zero_point);
    if (has_fixed_scale && is_fixed(coded.codes)) return weight(coded);
    const SmoothCodes* codes = smooth(coded.codes);
    if (codes != nullptr && codes->real != kNoValue && undoes(coded, *codes->source)) return codes->real;
    if (codes == nullptr && has_fixed_scale && is_single(coded.scale) && is_single(coded.zero_point)) {
      if (const ValueId rows = looked_up(coded); rows != kNoValue) return rows;
    }
    return op("DequantizeLinear",
              {codes != nullptr ? codes->value : coded.codes, coded.scale == kNoValue ? number(1) : coded.scale,
               coded.zero_point},
              coded.layout);
  }

  // An embedding is dequantised after its rows have been gathered. The twin gathers them from the real table.
  ValueId looked_up(CodedValue coded) {
    std::vector<const Node*> moves;
    while (!is_fixed_[coded.codes]) {
      const Node* writer = port_.writer_of[coded.codes];
      if (writer == nullptr || !writer->is(Family::rearrangement) || writer->outputs.size() != 1) return kNoValue;
      moves.push_back(writer);
      coded.codes = writer->inputs[0];
    }
    ValueId real = weight(coded);
    for (const Node* move : std::views::reverse(moves)) {
      Node copy = *move;
      copy.inputs[0] = real;
      real = add_node(std::move(copy)).front();
    }
    return real;
  }

  bool undoes(const CodedValue& coded, const Node& quantiser) const {
    const Attributes layout = scale_layout(quantiser);
    const auto agrees = [&](std::string_view name) { return coded.layout.integer(name, 0) == layout.integer(name); };
    return are_same(coded.scale, quantiser.inputs[1]) && are_same(coded.zero_point, operand_or_none(quantiser, 2)) &&
           (is_single(coded.scale) || (agrees("axis") && agrees("block_size")));
  }

  // Recognises an integer product that is cast and then multiplied by the scales of its two factors, in any order.
  ValueId scaled_product(const Node& node) {
    Values factors;
    for (const ValueId id : node.inputs) {
      const Node* writer = id == kNoValue || scaled_products_.contains(id) ? nullptr : port_.writer_of[id];
      append(factors, writer != nullptr && writer->is("Mul") ? writer->inputs : Values{id});
    }
    const auto sums = std::ranges::find_if(factors, [&](ValueId id) { return product_behind(id) != nullptr; });
    if (factors.size() != 3 || sums == factors.end()) return kNoValue;
    const Node& product = *product_behind(*sums);
    factors.erase(sums);
    const SmoothCodes* codes = smooth(product.inputs[0]);
    if (codes == nullptr || codes->source == nullptr) return kNoValue;
    // If neither is the quantiser's scale, the one that is not stored stands for it, and the twin shows the gain.
    const ValueId own_scale = codes->source->inputs[1];
    if (are_same(factors[1], own_scale) || (!is_fixed_[factors[1]] && is_fixed_[factors[0]]))
      std::swap(factors[0], factors[1]);
    if (is_fixed_[factors[0]] && !are_same(factors[0], own_scale)) return kNoValue;
    if (!is_single(factors[0]) || !scales_channels(factors[1], product) ||
        port_.shape_of[node.outputs[0]] != port_.shape_of[product.outputs[0]]) {
      return kNoValue;
    }
    scaled_products_.insert(node.outputs[0]);
    current_ = &product;
    return real_product(product, factors[0], factors[1]);
  }

  const Node* product_behind(ValueId id) const {
    const Node* cast = id == kNoValue ? nullptr : port_.writer_of[id];
    if (cast == nullptr || !cast->is("Cast") || !is_float(format(id))) return nullptr;
    const Node* product = port_.writer_of[cast->inputs[0]];
    return product != nullptr && is_integer_product(*product) ? product : nullptr;
  }

  bool scales_channels(ValueId scale, const Node& product) const {
    if (is_single(scale)) return true;
    const Shape& shape = port_.shape_of[scale];
    const size_t from_end = product.is("ConvInteger") ? port_.shape_of[product.outputs[0]].size() - 1 : 1;
    return is_fixed_[scale] && is_fixed_[product.inputs[1]] && shape.size() >= from_end &&
           shape[shape.size() - from_end] == element_count(shape);
  }

  ValueId real_product(const Node& product, ValueId first_scale, ValueId second_scale) {
    const bool convolves = product.is("ConvInteger");
    const auto factor = [&](size_t index, ValueId scale, int64_t axis) {
      return real_values({product.inputs[index], scale, operand_or_none(product, index + 2), {{"axis", axis}}});
    };
    return op(convolves ? "Conv" : "MatMul",
              {factor(0, first_scale, convolves ? 1 : -2), factor(1, second_scale, convolves ? 0 : -1)},
              product.attributes);
  }

  // Reserves a constant, which is computed only if the twin turns out to need it.
  ValueId weight(const CodedValue& coded) {
    const auto [place, is_new] = weight_ids_.try_emplace({coded.codes, coded.scale, coded.zero_point}, kNoValue);
    if (!is_new) return place->second;
    ValueId stored = coded.codes;
    for (const Node* writer = nullptr; (writer = port_.writer_of[stored]) != nullptr && !writer->inputs.empty();) {
      if (writer->inputs[0] == kNoValue) break;
      stored = writer->inputs[0];
    }
    place->second = graph_.add({.name = port_.graph().values[stored].name});
    weights_[place->second] = coded;
    return place->second;
  }

  void fold(ValueId id, const CodedValue& coded) {
    const bool has_blocks = coded.layout.integer("block_size", 0) != 0;
    const auto parameter = [&](ValueId own) {
      const Tensor values = fixed_tensor(own);
      return has_blocks ? values : values.reshaped({values.size()});
    };
    QuantisedWeight own{.id = id, .codes = fixed_tensor(coded.codes), .layout = coded.layout};
    own.has_scale = coded.scale != kNoValue;
    own.scale = own.has_scale ? parameter(coded.scale) : Array::scalar(Format::f32, 1).to_tensor();
    // A scale such as an e8m0 cannot be the type of a weight.
    const Format declared = own.has_scale ? format(coded.scale) : Format::f32;
    const Format stored = is_float(declared) && info(declared).bits >= 16 ? declared : Format::f32;
    std::vector<Array> operands = {Array::from(own.codes), Array::from(own.scale).redeclared(stored)};
    if (coded.zero_point != kNoValue)
      operands.push_back(Array::from(own.zero_point.emplace(parameter(coded.zero_point))));
    const Array real = Context().apply("DequantizeLinear", std::move(operands), own.layout).as(Element::f64);
    graph_.values[id].constant = Tensor::from_values(stored, real.shape(), real.values<double>());
    // A single number is its own range, so it is quantised exactly, unless it is a bias with an accumulator's step.
    if (real.size() > (info(own.codes.format()).bits < 32 ? 1 : 0)) twin_.weights.push_back(std::move(own));
  }

  Tensor fixed_tensor(ValueId id) const {
    if (const auto& constant = port_.graph().values[id].constant) return *constant;
    Tensor values;
    Context context;
    evaluate(port_.graph(), port_.givens, {{id}}, context, [&](ValueId, Array& value) { values = value.to_tensor(); });
    return values;
  }

  // Drops the nodes and constants that no output needs. Returns whether each value is needed.
  std::vector<bool> drop_unneeded() {
    std::vector<bool> is_needed(graph_.values.size());
    std::vector<Node> kept;
    for (const ScheduledNode& step : schedule(graph_, graph_.outputs, [](ValueId) { return false; })) {
      kept.push_back(*step.node);
      for (const ValueId id : step.last_uses) is_needed[id] = true;
    }
    graph_.nodes = std::move(kept);
    for (const ValueId id : graph_.outputs) is_needed[id] = true;
    for (size_t id = 0; id < is_needed.size(); ++id) {
      if (!is_needed[id]) graph_.values[id].constant.reset();
    }
    return is_needed;
  }

  bool are_same(ValueId a, ValueId b) const {
    if (a == b || a == kNoValue || b == kNoValue) return a == b;
    const auto& first = port_.graph().values[a].constant;
    const auto& second = port_.graph().values[b].constant;
    return first && second && first->size() == second->size() && first->values() == second->values();
  }

  const SmoothCodes* smooth(ValueId id) const {
    const auto found = smooth_.find(id);
    return found == smooth_.end() ? nullptr : &found->second;
  }
  Format format(ValueId id) const { return port_.format_of[id].value_or(Format::f32); }
  bool is_fixed(ValueId id) const { return id == kNoValue || is_fixed_[id]; }
  bool is_single(ValueId id) const { return id == kNoValue || element_count(port_.shape_of[id]) == 1; }
  bool is_output(ValueId id) const { return std::ranges::count(graph_.outputs, id) != 0; }
  ValueId cast(ValueId x, Format to) { return op("Cast", {x}, {{"to", to}}); }

  ValueId temporary() { return graph_.add({.name = current_->name + "/smooth", .temporary = true}); }

  ValueId add_literal(Tensor values) override {
    const ValueId id = temporary();
    graph_.values[id].constant = std::move(values);
    return id;
  }

  Values add_node(Node step) override {
    for (ValueId& id : step.outputs) id = id == kNoValue ? id : temporary();
    append_step(std::move(step));
    return graph_.nodes.back().outputs;
  }

  void append_step(Node step) {
    step.name = current_->name;
    step.opset = current_->opset;
    step.guard = current_->guard;
    step.origin = current_->origin;
    step.origin.operation = current_->operation();
    graph_.nodes.push_back(std::move(step));
  }

  const GraphRun& port_;
  const AbsorbedClamps& clamps_;
  const std::set<ValueId>* unbounded_;
  std::vector<bool> is_fixed_;
  // DynamicQuantizeLinear rounds its zero point with a QuantizeLinear, which is no quantiser of activations.
  std::set<ValueId> zero_points_;
  SmoothTwin twin_;
  Graph& graph_ = twin_.graph;
  // The port's node that new ones stand for.
  const Node* current_ = nullptr;
  std::map<ValueId, SmoothCodes> smooth_;
  std::set<ValueId> scaled_products_;
  std::map<std::tuple<ValueId, ValueId, ValueId>, ValueId> weight_ids_;
  std::map<ValueId, CodedValue> weights_;
};

}  // namespace

SmoothTwin smooth_twin(const GraphRun& port, const AbsorbedClamps& clamps) {
  return TwinBuilder(port, clamps, nullptr).build();
}

Graph without_clipping(const GraphRun& port, const AbsorbedClamps& clamps, const std::set<ValueId>& unbounded) {
  return TwinBuilder(port, clamps, &unbounded).build().graph;
}

}  // namespace ulpscope
