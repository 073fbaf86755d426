#include <algorithm>
#include <cmath>

#include "graph/lift.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

using LiftedAttention = Lifted<AttentionParameters>;

constexpr size_t kMaskOperand = 3;
constexpr size_t kPastKeysOperand = 4;
constexpr size_t kKeyLengthsOperand = 6;

// `key_heads` is the number of heads that the node's keys and values have.
ValueId rebuild_fused_attention(Rewrite& rewrite, Node node, int64_t key_heads, const AttentionParameters& own,
                                const AttentionParameters& attention) {
  node.attributes.set("scale", *attention.scale);
  node.attributes.set("softcap", *attention.soft_cap);
  if (*attention.softmax_over_queries) node.attributes.set("softmax_axis", int64_t{-2});
  if (attention.swapped == true) std::swap(node.inputs[0], node.inputs[1]);
  if (attention.tiled_axis) {
    // Operands of rank 4 have their heads on axis 1. Those of rank 3 have them within axis 2.
    const bool is_split = *attention.tiled_axis == 1;
    Shape counts(is_split ? 4 : 3, 1);
    counts[*attention.tiled_axis] = own.heads / key_heads;
    for (const size_t i : {1, 2}) node.inputs[i] = rewrite.op("Tile", {node.inputs[i], rewrite.integers(counts)});
    if (!is_split) node.attributes.set("kv_num_heads", own.heads);
  }
  if (own.causal_mask && !attention.causal_mask) node.attributes.set("is_causal", int64_t{0});
  return rewrite.with_operand(std::move(node), kMaskOperand, attention.mask);
}

LiftedAttention lift_fused_attention(const Node& node, ShapeOf shape_of) {
  const Shape& queries = shape_of(node.inputs[0]);
  const Shape& keys = shape_of(node.inputs[1]);
  const bool is_split = queries.size() == 4;
  AttentionParameters own{.soft_cap = node.attributes.number("softcap", 0),
                          .softmax_over_queries = false,
                          .repeats_both = true,
                          .mask = operand_of(node, kMaskOperand)};
  own.heads = is_split ? queries[1] : node.attributes.integer("q_num_heads");
  own.head_width = is_split ? queries[3] : queries[2] / own.heads;
  own.scale = node.attributes.number("scale", 1 / std::sqrt(static_cast<double>(own.head_width)));
  if (queries == keys) own.swapped = false;
  const int64_t key_heads = is_split ? keys[1] : node.attributes.integer("kv_num_heads");
  if (key_heads != own.heads && key_heads != 1) own.repeated_axes.push_back(is_split ? 1 : 2);
  if (node.attributes.integer("is_causal", 0) != 0 && own.mask == kNoValue &&
      operand_of(node, kPastKeysOperand) == kNoValue && operand_of(node, kKeyLengthsOperand) == kNoValue)
    own.causal_mask = Shape{queries[queries.size() - 2], keys[keys.size() - 2]};
  return {own, [&node, key_heads, own](Rewrite& rewrite, const AttentionParameters& attention) {
            return rebuild_fused_attention(rewrite, node, key_heads, own, attention);
          }};
}

// These nodes lead from the queries and the keys to a Softmax.
struct AttentionSteps {
  const Node* product = nullptr;
  // These multiply or divide by a scalar, before or after the product.
  std::vector<const Node*> scalings;
  // These Add and Where nodes bring in a mask or a bias. Each comes with the index of that operand.
  std::vector<std::pair<const Node*, size_t>> maskings;
};

// Follows the data back through movement and scalar factors, and notes the factors.
const Node* behind_scalings(const GraphFacts& facts, ValueId id, std::vector<const Node*>& scalings) {
  const Node* node = facts.writer(id);
  for (; node != nullptr; node = facts.writer(id)) {
    const auto factor = node->is(Family::scaling) ? facts.fixed_operand(*node) : std::nullopt;
    if (factor) scalings.push_back(node);
    if (!factor && !is_transparent(*node) && !node->is_any_of({"Reshape", "Transpose"})) break;
    id = node->inputs[factor ? 1 - *factor : 0];
  }
  return node;
}

// `steps` holds the nodes between `id` and the Softmax.
std::optional<AttentionSteps> find_scores(const GraphFacts& facts, ValueId id, AttentionSteps steps, int depth) {
  const Node* node = behind_scalings(facts, id, steps.scalings);
  if (node == nullptr || depth == 0) return std::nullopt;
  if (node->is_any_of({"MatMul", "Einsum"}) && node->inputs.size() == 2) {
    // A product with a weight is a classifier.
    if (facts.graph().values[facts.source(node->inputs[1])].constant) return std::nullopt;
    steps.product = node;
    for (const ValueId factor : node->inputs) behind_scalings(facts, factor, steps.scalings);
    return steps;
  }
  const bool selects = node->is("Where");
  for (size_t scores = selects ? 1 : 0; (selects || node->is("Add")) && scores < node->inputs.size(); ++scores) {
    AttentionSteps masked = steps;
    masked.maskings.emplace_back(node, selects ? 0 : 1 - scores);
    if (auto found = find_scores(facts, node->inputs[scores], std::move(masked), depth - 1)) return found;
  }
  return std::nullopt;
}

const Node* softmax_after(const GraphFacts& facts, const Node& node, int depth) {
  if (node.is("Softmax")) return &node;
  if (depth == 0 || node.outputs[0] == kNoValue) return nullptr;
  for (const Node* reader : facts.readers(node.outputs[0])) {
    const bool leads_on = is_transparent(*reader) || reader->is(Family::scaling) ||
                          reader->is_any_of({"Softmax", "Add", "Where", "Reshape", "Transpose", "MatMul", "Einsum"});
    if (const Node* softmax = leads_on ? softmax_after(facts, *reader, depth - 1) : nullptr) return softmax;
  }
  return nullptr;
}

// Returns the factor that a Mul or a Div applies, if it is a known scalar.
std::optional<double> factor_of(GraphFacts& facts, const Node& node) {
  const auto right = facts.scalar(node.inputs[1]);
  if (node.is("Div")) return right ? std::optional(1 / *right) : std::nullopt;
  return right ? right : facts.scalar(node.inputs[0]);
}

// Returns the whole scale if `node` is the place to change it: a scaling, or the product where nothing is scaled.
std::optional<double> scale_at(GraphFacts& facts, const Node& node, const AttentionSteps& steps, ShapeOf shape_of) {
  double scale = 1;
  bool scales_here = false;
  bool scales_anywhere = false;
  for (const Node* scaling : steps.scalings) {
    const auto factor = factor_of(facts, *scaling);
    scale *= factor.value_or(1);
    scales_here |= factor && scaling == &node;
    scales_anywhere |= factor.has_value();
  }
  if (scale == 0 || (!scales_here && (scales_anywhere || &node != steps.product))) return std::nullopt;
  // Once the product has run, the scalings of the queries and of the keys would be changed together, and so twice.
  const bool has_product = !shape_of(steps.product->outputs[0]).empty();
  if (scales_here && &node != steps.scalings.front() && has_product) return std::nullopt;
  return scale;
}

std::optional<LiftedAttention> lift_scores(GraphFacts& facts, const Node& node, const AttentionSteps& steps,
                                           ShapeOf shape_of) {
  if (&node != steps.product && std::ranges::count(steps.scalings, &node) == 0) return std::nullopt;
  const Shape& shape = shape_of(node.outputs[0]);
  const Shape& factor = shape_of(steps.product->inputs[0]);
  const Shape& queries = factor.empty() ? shape : factor;
  AttentionParameters own;
  if (const auto scale = scale_at(facts, node, steps, shape_of); scale && !queries.empty()) {
    own = {.scale = scale, .heads = queries.size() > 2 ? queries[queries.size() - 3] : 1, .head_width = queries.back()};
  }
  const size_t rank = shape.size();
  if (&node == steps.product && rank >= 2 && shape[rank - 1] == shape[rank - 2]) own.swapped = false;
  return LiftedAttention{own, [&node, rank, scale = own.scale](Rewrite& rewrite, const AttentionParameters& attention) {
                           ValueId y = rewrite.add(node);
                           // k q' is the transpose of q k'.
                           if (attention.swapped == true)
                             y = rewrite.transpose(y, exchanged_axes(rank, rank - 1, rank - 2));
                           if (attention.scale != scale)
                             y = rewrite.op("Mul", {y, rewrite.number(*attention.scale / *scale)});
                           return y;
                         }};
}

std::optional<LiftedAttention> lift_masking(const GraphFacts& facts, const Node& node, const AttentionSteps& steps) {
  const auto masking = std::ranges::find(steps.maskings, &node, &std::pair<const Node*, size_t>::first);
  if (masking == steps.maskings.end()) return std::nullopt;
  const size_t operand = masking->second;
  const bool true_hides = node.is("Where") && !facts.is_data(node.inputs[1]);
  const ValueId scores = node.inputs[node.is("Add") ? 1 - operand : true_hides ? 2 : 1];
  return LiftedAttention{{.mask = node.inputs[operand], .true_hides = true_hides},
                         [&node, operand, scores](Rewrite& rewrite, const AttentionParameters& attention) {
                           return attention.mask == kNoValue ? scores
                                                             : rewrite.with_operand(node, operand, attention.mask);
                         }};
}

// Exporters repeat heads by expanding [.., heads, 1, ..] to [.., heads, repeats, ..], and merging the two axes.
std::optional<LiftedAttention> lift_repeated_heads(const Node& node, ShapeOf shape_of) {
  const Shape& from = shape_of(node.inputs[0]);
  const Shape& to = shape_of(node.outputs[0]);
  AttentionParameters own;
  for (size_t axis = 1; from.size() == to.size() && axis < to.size(); ++axis) {
    if (from[axis] != to[axis] && to[axis - 1] != 1) own.repeated_axes.push_back(axis);
  }
  if (own.repeated_axes.empty()) return std::nullopt;
  return LiftedAttention{own, [&node, to](Rewrite& rewrite, const AttentionParameters& attention) {
                           const ValueId y = rewrite.add(node);
                           if (!attention.tiled_axis) return y;
                           const size_t axis = *attention.tiled_axis;
                           return rewrite.reshape(rewrite.transpose(y, exchanged_axes(to.size(), axis - 1, axis)), to);
                         }};
}

}  // namespace

std::optional<Lifted<AttentionParameters>> lift_attention(GraphFacts& facts, const Node& node, ShapeOf shape_of) {
  constexpr int kLongestPath = 8;
  constexpr int kMostMasks = 4;
  if (node.is("Attention")) return lift_fused_attention(node, shape_of);
  if (node.is("Expand")) return lift_repeated_heads(node, shape_of);
  const bool may_mask = node.is_any_of({"Add", "Where"});
  if (!may_mask && !node.is(Family::scaling) && !node.is_any_of({"MatMul", "Einsum"})) return std::nullopt;
  const Node* softmax = softmax_after(facts, node, kLongestPath);
  const auto steps = softmax == nullptr ? std::nullopt : find_scores(facts, softmax->inputs[0], {}, kMostMasks);
  if (!steps) return std::nullopt;
  return may_mask ? lift_masking(facts, node, *steps) : lift_scores(facts, node, *steps, shape_of);
}

}  // namespace ulpscope
