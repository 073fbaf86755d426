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

// A product of data and a table.
struct TableProduct {
  ValueId data;
  ValueId table;
};

// If the tables are inputs, and so data too, they are taken to come second.
std::optional<TableProduct> table_product_of(const GraphFacts& facts, ValueId id) {
  const Node* product = facts.made_by(id, {"Mul"});
  if (product == nullptr) return std::nullopt;
  const size_t table = facts.fixed_operand(*product).value_or(1);
  return TableProduct{product->inputs[1 - table], product->inputs[table]};
}

// Looks through the new last axis on which neighbours are stacked.
const Node* half_of(const GraphFacts& facts, ValueId id, std::string_view op) {
  const Node* stacked = facts.made_by(id, {"Unsqueeze", "Reshape"});
  return facts.made_by(stacked != nullptr ? stacked->inputs[0] : id, {op});
}

// Recognises (a cos - b sin) joined to (a sin + b cos), which is also how a product of complex numbers is spelled.
std::optional<LiftedRotary> lift_rotary_halves(const GraphFacts& facts, const Node& node, ShapeOf shape_of) {
  const Node* first = node.inputs.size() == 2 ? half_of(facts, node.inputs[0], "Sub") : nullptr;
  if (first == nullptr || half_of(facts, node.inputs[1], "Add") == nullptr) return std::nullopt;
  const auto with_cos = table_product_of(facts, first->inputs[0]);
  const auto with_sin = table_product_of(facts, first->inputs[1]);
  const Shape& half = shape_of(first->outputs[0]);
  const Shape& shape = shape_of(node.outputs[0]);
  if (!with_cos || !with_sin || half.empty() || shape_of(with_cos->data) != half || shape_of(with_sin->data) != half)
    return std::nullopt;
  const bool interleaved = shape.size() > half.size();
  return LiftedRotary{
      {with_cos->table, with_sin->table, half.back(), interleaved},
      [a = with_cos->data, b = with_sin->data, interleaved, half, shape](Rewrite& rewrite,
                                                                         const RotaryParameters& rotary) {
        Shape flat = half;
        flat.back() *= 2;
        const ValueId x =
            interleaved
                ? rewrite.reshape(rewrite.concat({rewrite.unsqueeze(a, {-1}), rewrite.unsqueeze(b, {-1})}, -1), flat)
                : rewrite.concat({a, b}, -1);
        RotaryParameters wide = rotary;
        for (ValueId* table : {&wide.cos, &wide.sin}) *table = rewrite.concat({*table, *table}, -1);
        wide.tables_interleaved = rotary.interleaved;
        return rewrite.reshape(spell_out_rotary(rewrite, x, false, wide), shape);
      }};
}

// A spelled-out rotary embedding is lifted whole, at the Add that ends it.
std::optional<LiftedRotary> lift_rotary_sum(const GraphFacts& facts, const Node& node, const Shape& shape) {
  if (shape.empty() || shape.back() % 2 != 0) return std::nullopt;
  for (size_t turned = 0; turned < 2; ++turned) {
    const auto with_cos = table_product_of(facts, node.inputs[1 - turned]);
    const auto with_sin = table_product_of(facts, node.inputs[turned]);
    if (!with_cos || !with_sin) break;
    // Neighbours are stacked on a new axis, which is then flattened.
    const Node* flatten = facts.made_by(with_sin->data, {"Reshape", "Flatten"});
    const Node* join = facts.made_by(flatten != nullptr ? flatten->inputs[0] : with_sin->data, {"Concat"});
    if (join == nullptr || join->inputs.size() != 2) continue;
    if (half_of(facts, join->inputs[0], "Neg") == nullptr) continue;
    const bool interleaved = flatten != nullptr;
    return LiftedRotary{{with_cos->table, with_sin->table, shape.back() / 2, interleaved, interleaved},
                        [x = with_cos->data, interleaved](Rewrite& rewrite, const RotaryParameters& rotary) {
                          return spell_out_rotary(rewrite, x, interleaved, rotary);
                        }};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Lifted<RotaryParameters>> lift_rotary(const GraphFacts& facts, const Node& node, ShapeOf shape_of) {
  if (node.is("RotaryEmbedding")) return lift_fused_rotary(node, shape_of);
  if (node.is("Concat")) return lift_rotary_halves(facts, node, shape_of);
  return node.is("Add") ? lift_rotary_sum(facts, node, shape_of(node.outputs[0])) : std::nullopt;
}

}  // namespace ulpscope
