#include "graph/lift.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

using LiftedNorm = Lifted<NormParameters>;

// A fused norm takes its statistics over rows of `length` consecutive elements.
struct FusedNormLayout {
  Shape shape;
  // The gain and the bias are reshaped to this.
  Shape affine_shape;
  int64_t length = 0;
};

ValueId spell_out_norm(Rewrite& r, const Node& node, const FusedNormLayout& layout, const NormParameters& norm) {
  const int64_t length = norm.groups ? norm.sample_size / *norm.groups : layout.length;
  const auto n = static_cast<double>(length);
  const auto mean = [&](ValueId x) {
    return r.op("Div", {r.op("ReduceSum", {x, r.integers({1})}), r.number(norm.divisor.value_or(n))});
  };
  ValueId x = r.reshape(node.inputs[0], {-1, length});
  if (*norm.centred) x = r.op("Sub", {x, mean(x)});
  ValueId variance = mean(r.op("Mul", {x, x}));
  if (*norm.unbiased) variance = r.op("Mul", {variance, r.number(n / (n - 1))});
  const ValueId epsilon = r.number(*norm.epsilon);
  const ValueId root = *norm.epsilon_outside_root ? r.op("Add", {r.op("Sqrt", {variance}), epsilon})
                                                  : r.op("Sqrt", {r.op("Add", {variance, epsilon})});
  const auto spread = [&](size_t operand) { return r.reshape(node.inputs[operand], layout.affine_shape); };
  const ValueId y = r.op("Mul", {r.reshape(r.op("Div", {x, root}), layout.shape), spread(1)});
  return operand_of(node, 2) == kNoValue ? y : r.op("Add", {y, spread(2)});
}

LiftedNorm lift_fused_norm(const GraphFacts& facts, const Node& node, ShapeOf shape_of) {
  const Shape& shape = shape_of(node.outputs[0]);
  NormParameters own{.epsilon = node.epsilon(),
                     .epsilon_outside_root = false,
                     .centred = !node.is("RMSNormalization"),
                     .unbiased = false,
                     .gain_offset = 0};
  FusedNormLayout layout{shape, shape_of(node.inputs[1])};
  layout.length = row_length(node, shape);
  if (node.is_any_of({"GroupNormalization", "InstanceNormalization"})) {
    layout.affine_shape.resize(shape.size() - 1, 1);
    // Before opset 21, exporters write a group norm as an instance norm of [batch, groups, rest] with a gain of one.
    const Node* grouping = node.is("InstanceNormalization") ? facts.made_by(node.inputs[0], {"Reshape"}) : nullptr;
    const Shape& image = grouping != nullptr ? shape_of(grouping->inputs[0]) : shape;
    own.channels = image.size() < 2 ? 0 : image[1];
    own.sample_size = element_count(shape) / shape[0];
    own.groups = own.sample_size / layout.length;
  } else if (layout.affine_shape.empty()) {
    layout.affine_shape = {1};
  }
  return {own, [&node, own, layout](Rewrite& rewrite, const NormParameters& norm) {
            Node changed = node;
            if (*norm.gain_offset != 0)
              changed.inputs[1] = rewrite.op("Add", {node.inputs[1], rewrite.number(*norm.gain_offset)});
            const bool operator_suffices = norm.centred == own.centred && norm.groups == own.groups &&
                                           !*norm.unbiased && !*norm.epsilon_outside_root && !norm.divisor;
            return operator_suffices ? rewrite.with_attribute(changed, "epsilon", *norm.epsilon)
                                     : spell_out_norm(rewrite, changed, layout, norm);
          }};
}

// A batch norm is given its statistics, so epsilon is its only parameter.
LiftedNorm lift_batch_norm(const Node& node) {
  return {{.epsilon = node.epsilon()}, [&node](Rewrite& rewrite, const NormParameters& norm) {
            return rewrite.with_attribute(node, "epsilon", *norm.epsilon);
          }};
}

// Returns the first reader of a node's result that is one of `ops`, behind any casts.
const Node* read_by(const GraphFacts& facts, const Node* node, std::initializer_list<std::string_view> ops) {
  if (node == nullptr || node->outputs[0] == kNoValue) return nullptr;
  for (const Node* reader : facts.readers(node->outputs[0])) {
    if (reader->is_any_of(ops)) return reader;
    const bool passes_on = is_transparent(*reader) && reader->inputs[0] == node->outputs[0];
    if (const Node* further = passes_on ? read_by(facts, reader, ops) : nullptr) return further;
  }
  return nullptr;
}

// These nodes spell out sqrt(mean((x - mean(x))^2) + epsilon).
struct NormSteps {
  // This is null if the norm does not subtract the mean.
  const Node* centring = nullptr;
  const Node* variance = nullptr;
  size_t epsilon_operand = 1;
};

// `add` is the node that may add epsilon, or null.
std::optional<NormSteps> find_norm_steps(const GraphFacts& facts, const Node* add) {
  const auto epsilon = add == nullptr ? std::nullopt : facts.fixed_operand(*add);
  if (!epsilon || read_by(facts, add, {"Sqrt", "Pow"}) == nullptr) return std::nullopt;
  const Node* variance = facts.made_by(add->inputs[1 - *epsilon], {"ReduceMean"});
  const Node* square = variance == nullptr ? nullptr : facts.made_by(variance->inputs[0], {"Pow", "Mul"});
  if (square == nullptr) return std::nullopt;
  const Node* centring = facts.made_by(square->inputs[0], {"Sub"});
  if (centring != nullptr && facts.made_by(centring->inputs[1], {"ReduceMean"}) == nullptr) centring = nullptr;
  return NormSteps{centring, variance, *epsilon};
}

std::optional<LiftedNorm> lift_centring(const GraphFacts& facts, const Node& node) {
  for (const Node* square : facts.readers(node.outputs[0])) {
    if (is_transparent(*square)) square = read_by(facts, square, {"Pow", "Mul"});
    const auto steps = find_norm_steps(facts, read_by(facts, read_by(facts, square, {"ReduceMean"}), {"Add"}));
    if (!steps || steps->centring != &node) continue;
    return LiftedNorm{{.centred = true}, [&node](Rewrite& rewrite, const NormParameters& norm) {
                        return *norm.centred ? rewrite.add(node) : node.inputs[0];
                      }};
  }
  return std::nullopt;
}

std::optional<LiftedNorm> lift_variance(const GraphFacts& facts, const Node& node, ShapeOf shape_of) {
  const auto steps = find_norm_steps(facts, read_by(facts, &node, {"Add"}));
  if (!steps || steps->variance != &node) return std::nullopt;
  const double n = static_cast<double>(element_count(shape_of(node.inputs[0]))) /
                   static_cast<double>(element_count(shape_of(node.outputs[0])));
  return LiftedNorm{{.unbiased = false}, [&node, n](Rewrite& rewrite, const NormParameters& norm) {
                      const ValueId variance = rewrite.add(node);
                      return *norm.unbiased ? rewrite.op("Mul", {variance, rewrite.number(n / (n - 1))}) : variance;
                    }};
}

std::optional<LiftedNorm> lift_epsilon(GraphFacts& facts, const Node& node) {
  const auto steps = find_norm_steps(facts, &node);
  const auto own = steps ? facts.scalar(node.inputs[steps->epsilon_operand]) : std::nullopt;
  if (!own) return std::nullopt;
  return LiftedNorm{{.epsilon = own, .epsilon_outside_root = false},
                    [&node, own, operand = steps->epsilon_operand](Rewrite& rewrite, const NormParameters& norm) {
                      const ValueId epsilon =
                          norm.epsilon == own ? node.inputs[operand] : rewrite.number(*norm.epsilon);
                      if (!*norm.epsilon_outside_root) return rewrite.with_operand(node, operand, epsilon);
                      // The root that follows undoes the square.
                      const ValueId root = rewrite.op("Add", {rewrite.op("Sqrt", {node.inputs[1 - operand]}), epsilon});
                      return rewrite.op("Mul", {root, root});
                    }};
}

// An RMS norm has no node for centring, and its input has other readers. So it is centred at the node that divides.
std::optional<LiftedNorm> lift_rms_division(GraphFacts& facts, const Node& node, ShapeOf shape_of) {
  ValueId divisor = node.inputs[1];
  if (const Node* inverse = facts.made_by(divisor, {"Reciprocal", "Div"})) divisor = inverse->inputs.back();
  const Node* root = facts.made_by(divisor, {"Sqrt", "Pow"});
  const Node* add = root == nullptr ? nullptr : facts.made_by(root->inputs[0], {"Add"});
  const auto steps = find_norm_steps(facts, add);
  const auto epsilon = steps ? facts.scalar(add->inputs[steps->epsilon_operand]) : std::nullopt;
  if (!epsilon || steps->centring != nullptr || !facts.is_data(node.inputs[0]) || shape_of(node.outputs[0]).empty())
    return std::nullopt;
  return LiftedNorm{{.centred = false}, [&node, epsilon](Rewrite& rewrite, const NormParameters& norm) {
                      if (!*norm.centred) return rewrite.add(node);
                      return rewrite.op("LayerNormalization", {node.inputs[0], rewrite.number(1)},
                                        {{"epsilon", *epsilon}});
                    }};
}

}  // namespace

int64_t row_length(const Node& norm, const Shape& shape) {
  const Attributes& attributes = norm.attributes;
  if (norm.is("GroupNormalization")) return element_count(shape) / shape[0] / attributes.integer("num_groups");
  const int64_t axis = norm.axis();
  return element_count(std::span(shape).subspan(axis < 0 ? axis + shape.size() : axis));
}

std::optional<Lifted<NormParameters>> lift_norm(GraphFacts& facts, const Node& node, ShapeOf shape_of) {
  if (node.is(Family::norm)) return lift_fused_norm(facts, node, shape_of);
  if (node.is("BatchNormalization")) return lift_batch_norm(node);
  if (node.is("Sub")) return lift_centring(facts, node);
  if (node.is("ReduceMean")) return lift_variance(facts, node, shape_of);
  if (node.is("Add")) return lift_epsilon(facts, node);
  if (node.is(Family::scaling)) return lift_rms_division(facts, node, shape_of);
  return std::nullopt;
}

}  // namespace ulpscope
