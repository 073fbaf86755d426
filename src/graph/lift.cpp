#include "graph/lift.h"

#include <algorithm>

#include "graph/operator.h"

namespace ulpscope {
namespace {

bool is_transparent(const Node& node) { return node.is_any_of({"Cast", "CastLike", "Identity"}); }

// The first reader of a node's result that is one of `ops`, behind any casts.
const Node* read_by(const GraphFacts& facts, const Node* node, std::initializer_list<std::string_view> ops) {
  if (node == nullptr || node->outputs[0] == kNoValue) return nullptr;
  for (const Node* reader : facts.readers(node->outputs[0])) {
    if (reader->is_any_of(ops)) return reader;
    const bool passes_on = is_transparent(*reader) && reader->inputs[0] == node->outputs[0];
    if (const Node* further = passes_on ? read_by(facts, reader, ops) : nullptr) return further;
  }
  return nullptr;
}

// Of a node with two operands of which one is data, the index of the other.
std::optional<size_t> fixed_operand(const GraphFacts& facts, const Node& node) {
  if (facts.is_data(node.inputs[0]) == facts.is_data(node.inputs[1])) return std::nullopt;
  return facts.is_data(node.inputs[0]) ? 1 : 0;
}

std::optional<LiftedNorm> norm_at_epsilon(const GraphFacts& facts, const Node* add) {
  const auto epsilon = add == nullptr ? std::nullopt : fixed_operand(facts, *add);
  if (!epsilon || read_by(facts, add, {"Sqrt", "Pow"}) == nullptr) return std::nullopt;
  const Node* variance = facts.made_by(add->inputs[1 - *epsilon], {"ReduceMean"});
  const Node* square = variance == nullptr ? nullptr : facts.made_by(variance->inputs[0], {"Pow", "Mul"});
  if (square == nullptr) return std::nullopt;
  const Node* centring = facts.made_by(square->inputs[0], {"Sub"});
  if (centring != nullptr && facts.made_by(centring->inputs[1], {"ReduceMean"}) == nullptr) centring = nullptr;
  return LiftedNorm{centring, variance, *epsilon};
}

// Follows the data back through movement and scalar factors, and notes the factors.
const Node* behind_scalings(const GraphFacts& facts, ValueId id, std::vector<const Node*>& scalings) {
  const Node* node = facts.writer(id);
  for (; node != nullptr; node = facts.writer(id)) {
    const auto factor = node->is(Family::scaling) ? fixed_operand(facts, *node) : std::nullopt;
    if (factor) scalings.push_back(node);
    if (!factor && !is_transparent(*node) && !node->is_any_of({"Reshape", "Transpose"})) break;
    id = node->inputs[factor ? 1 - *factor : 0];
  }
  return node;
}

bool find_scores(const GraphFacts& facts, ValueId id, LiftedAttention& attention, int depth) {
  LiftedAttention found = attention;
  const Node* node = behind_scalings(facts, id, found.scalings);
  if (node == nullptr || depth == 0) return false;
  if (node->is_any_of({"MatMul", "Einsum"}) && node->inputs.size() == 2) {
    // A product with a weight is a classifier.
    if (facts.graph().values[facts.source(node->inputs[1])].constant) return false;
    found.product = node;
    for (const ValueId factor : node->inputs) behind_scalings(facts, factor, found.scalings);
    attention = found;
    return true;
  }
  const bool selects = node->is("Where");
  for (size_t scores = selects ? 1 : 0; (selects || node->is("Add")) && scores < node->inputs.size(); ++scores) {
    LiftedAttention masked = found;
    masked.maskings.emplace_back(node, selects ? 0 : 1 - scores);
    if (!find_scores(facts, node->inputs[scores], masked, depth - 1)) continue;
    attention = masked;
    return true;
  }
  return false;
}

const Node* softmax_after(const GraphFacts& facts, const Node& node, int depth) {
  if (node.is("Softmax")) return &node;
  if (depth == 0 || node.outputs[0] == kNoValue) return nullptr;
  for (const Node* reader : facts.readers(node.outputs[0])) {
    const bool leads_on = is_transparent(*reader) || reader->is_any_of({"Softmax", "Mul", "Div", "Add", "Where",
                                                                        "Reshape", "Transpose", "MatMul", "Einsum"});
    if (const Node* softmax = leads_on ? softmax_after(facts, *reader, depth - 1) : nullptr) return softmax;
  }
  return nullptr;
}

}  // namespace

GraphFacts::GraphFacts(const Graph& graph) : graph_(graph), writers_(writers(graph)), readers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) readers_[id].push_back(&node);
    }
  }
}

ValueId GraphFacts::source(ValueId id) const {
  while (writer(id) != nullptr && is_transparent(*writer(id))) id = writer(id)->inputs[0];
  return id;
}

const Node* GraphFacts::made_by(ValueId id, std::initializer_list<std::string_view> ops) const {
  const Node* node = writer(source(id));
  return node != nullptr && node->is_any_of(ops) ? node : nullptr;
}

std::optional<LiftedNorm> lift_norm(const GraphFacts& facts, const Node& node) {
  if (node.is("Add")) return norm_at_epsilon(facts, &node);
  if (node.is("ReduceMean")) return norm_at_epsilon(facts, read_by(facts, &node, {"Add"}));
  if (!node.is("Sub") || node.outputs[0] == kNoValue) return std::nullopt;
  for (const Node* square : facts.readers(node.outputs[0])) {
    if (is_transparent(*square)) square = read_by(facts, square, {"Pow", "Mul"});
    const auto norm = norm_at_epsilon(facts, read_by(facts, read_by(facts, square, {"ReduceMean"}), {"Add"}));
    if (norm && norm->centring == &node) return norm;
  }
  return std::nullopt;
}

std::optional<LiftedAttention> lift_attention(const GraphFacts& facts, const Node& node) {
  constexpr int kLongestWay = 8;
  constexpr int kMostMasks = 4;
  const Node* softmax = softmax_after(facts, node, kLongestWay);
  LiftedAttention attention;
  if (softmax == nullptr || !find_scores(facts, softmax->inputs[0], attention, kMostMasks)) return std::nullopt;
  const bool takes_part =
      &node == softmax || &node == attention.product || std::ranges::count(attention.scalings, &node) != 0 ||
      std::ranges::any_of(attention.maskings, [&](const auto& masking) { return masking.first == &node; });
  return takes_part ? std::optional(attention) : std::nullopt;
}

std::optional<LiftedRotary> lift_rotary(const GraphFacts& facts, const Node& node) {
  for (size_t turned = 0; node.is("Add") && turned < 2; ++turned) {
    const Node* with_cos = facts.made_by(node.inputs[1 - turned], {"Mul"});
    const Node* with_sin = facts.made_by(node.inputs[turned], {"Mul"});
    if (with_cos == nullptr || with_sin == nullptr) break;
    // Neighbours are stacked on a new axis, which is then flattened.
    const Node* flatten = facts.made_by(with_sin->inputs[0], {"Reshape", "Flatten"});
    const Node* join = facts.made_by(flatten != nullptr ? flatten->inputs[0] : with_sin->inputs[0], {"Concat"});
    if (join == nullptr || join->inputs.size() != 2) continue;
    const Node* stacked = facts.made_by(join->inputs[0], {"Unsqueeze"});
    if (facts.made_by(stacked != nullptr ? stacked->inputs[0] : join->inputs[0], {"Neg"}) == nullptr) continue;
    return LiftedRotary{with_cos->inputs[0], with_cos->inputs[1], with_sin->inputs[1], flatten != nullptr};
  }
  return std::nullopt;
}

}  // namespace ulpscope
