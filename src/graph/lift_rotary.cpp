#include "graph/lift.h"

namespace ulpscope {
namespace {

using LiftedRotary = Lifted<RotaryParameters>;

LiftedRotary lift_fused_rotary(const Node& node, ShapeOf shape_of) {
  const bool interleaved = node.attributes.integer("interleaved", 0) != 0;
  return {{node.inputs[1], node.inputs[2], shape_of(node.inputs[1]).back(), interleaved},
          [&node](Rewrite& rewrite, const RotaryParameters& rotary) {
            Node changed = node;
            changed.inputs[1] = rotary.cos;
            changed.inputs[2] = rotary.sin;
            return rewrite.with_attribute(changed, "interleaved", int64_t{rotary.interleaved ? 1 : 0});
          }};
}

// The given tables are laid out as `were_interleaved` says, and are regrouped if `rotary` asks for the other layout.
ValueId spell_out_rotary(Rewrite& rewrite, ValueId x, bool were_interleaved, const RotaryParameters& rotary) {
  const int64_t width = 2 * rotary.pairs;
  std::vector<int64_t> partners(width);
  std::vector<int64_t> columns(width);
  std::vector<double> signs(width);
  for (int64_t c = 0; c < width; ++c) {
    partners[c] = rotary.interleaved ? c ^ 1 : (c + rotary.pairs) % width;
    signs[c] = partners[c] > c ? -1 : 1;
    columns[c] = rotary.tables_interleaved == were_interleaved ? c : were_interleaved ? c % rotary.pairs * 2 : c / 2;
  }
  const auto pick = [&](ValueId values, const std::vector<int64_t>& indices) {
    return rewrite.gather(values, -1, rewrite.integers(indices));
  };
  const ValueId turned = rewrite.op("Mul", {pick(x, partners), rewrite.literal(Format::f32, {width}, signs)});
  return rewrite.op("Add", {rewrite.op("Mul", {x, pick(rotary.cos, columns)}),
                            rewrite.op("Mul", {turned, pick(rotary.sin, columns)})});
}

// A spelled-out rotary embedding is lifted whole, at the Add that ends it.
std::optional<LiftedRotary> lift_rotary_sum(const GraphFacts& facts, const Node& node, const Shape& shape) {
  if (shape.empty() || shape.back() % 2 != 0) return std::nullopt;
  for (size_t turned = 0; turned < 2; ++turned) {
    const Node* with_cos = facts.made_by(node.inputs[1 - turned], {"Mul"});
    const Node* with_sin = facts.made_by(node.inputs[turned], {"Mul"});
    if (with_cos == nullptr || with_sin == nullptr) break;
    // Neighbours are stacked on a new axis, which is then flattened.
    const Node* flatten = facts.made_by(with_sin->inputs[0], {"Reshape", "Flatten"});
    const Node* join = facts.made_by(flatten != nullptr ? flatten->inputs[0] : with_sin->inputs[0], {"Concat"});
    if (join == nullptr || join->inputs.size() != 2) continue;
    const Node* stacked = facts.made_by(join->inputs[0], {"Unsqueeze"});
    if (facts.made_by(stacked != nullptr ? stacked->inputs[0] : join->inputs[0], {"Neg"}) == nullptr) continue;
    const bool interleaved = flatten != nullptr;
    return LiftedRotary{{with_cos->inputs[1], with_sin->inputs[1], shape.back() / 2, interleaved, interleaved},
                        [x = with_cos->inputs[0], interleaved](Rewrite& rewrite, const RotaryParameters& rotary) {
                          return spell_out_rotary(rewrite, x, interleaved, rotary);
                        }};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Lifted<RotaryParameters>> lift_rotary(const GraphFacts& facts, const Node& node, ShapeOf shape_of) {
  if (node.is("RotaryEmbedding")) return lift_fused_rotary(node, shape_of);
  return node.is("Add") ? lift_rotary_sum(facts, node, shape_of(node.outputs[0])) : std::nullopt;
}

}  // namespace ulpscope
