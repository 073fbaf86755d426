#pragma once

// Recognises norms, attentions, rotary embeddings and activations, whether an exporter wrote one operator or spelled it
// out in many small nodes. Each function looks from one node, and gives both spellings the same form.

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "graph/rewrite.h"

namespace ulpscope {

// Whether the node is a cast or an identity, which patterns look through.
bool is_transparent(const Node& node);

// Returns an operand, or kNoValue if the node omits it.
inline ValueId operand_of(const Node& node, size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : kNoValue;
}

// A graph, together with what the current run has found out about its values.
class GraphFacts {
 public:
  explicit GraphFacts(const Graph& graph);
  virtual ~GraphFacts() = default;

  const Graph& graph() const { return graph_; }
  const Node* writer(ValueId id) const { return id == kNoValue ? nullptr : writers_[id]; }
  std::span<const Node* const> all_writers() const { return writers_; }
  std::span<const Node* const> readers(ValueId id) const { return readers_[id]; }
  // Returns the value behind any casts and identities.
  ValueId source(ValueId id) const;
  // Returns the node that computes a value, behind any casts and identities, if its operator is one of `ops`.
  const Node* made_by(ValueId id, std::initializer_list<std::string_view> ops) const;
  // If just one of a node's two operands is data, returns the index of the other.
  std::optional<size_t> fixed_operand(const Node& node) const;

  // Whether the value depends on the activations or on a weight matrix.
  virtual bool is_data(ValueId id) const = 0;
  // Returns the number that a value holds, if it is a single number and not data.
  virtual std::optional<double> scalar(ValueId id) = 0;

 private:
  const Graph& graph_;
  std::vector<const Node*> writers_;
  std::vector<std::vector<const Node*>> readers_;
};

enum class Activation : uint8_t { gelu_erf, gelu_tanh, gelu_sigmoid, silu, relu, tanh, sigmoid, hard_swish, mish };

struct LiftedActivation {
  Activation function;
  ValueId input;
};

// Returns the activation that ends at `node`. It is recognised by its values on a grid, so its spelling does not
// matter.
std::optional<LiftedActivation> lift_activation(GraphFacts& facts, const Node& node);

// Returns the shape of a value, which is empty if the value has not been computed yet.
using ShapeOf = FunctionRef<const Shape&(ValueId)>;

// One node's part in a larger operation. A fused operator decides all of the operation's parameters. A node of a
// spelled-out operation decides only some, and leaves the others empty: a dump may lie between any two nodes, so a
// parameter has to be changed at the node that applies it.
template <typename Parameters>
struct Lifted {
  Parameters parameters;
  // Adds nodes that compute the node's first result under the given parameters. It refers to the node.
  std::function<ValueId(Rewrite&, const Parameters&)> rebuild;

  template <typename Field, typename New>
  Lifted with(Field Parameters::* field, New value) const {
    Lifted changed = *this;
    changed.parameters.*field = std::move(value);
    return changed;
  }
  ValueId build(Rewrite& rewrite) const { return rebuild(rewrite, parameters); }
};

// A norm computes (x - mean) / sqrt(variance + epsilon) * gain + bias.
struct NormParameters {
  std::optional<double> epsilon;
  // Whether epsilon is added after the square root is taken.
  std::optional<bool> epsilon_outside_root;
  // Whether the mean is subtracted.
  std::optional<bool> centred;
  // Whether the variance divides by n - 1.
  std::optional<bool> unbiased;
  // What a fused norm divides its sums by, if that is not the number of their terms.
  std::optional<double> divisor;
  // This is added to the weight to give the gain.
  std::optional<double> gain_offset;
  // A group or instance norm splits the `channels` of a sample, which has `sample_size` elements, into so many groups.
  std::optional<int64_t> groups;
  int64_t channels = 0;
  int64_t sample_size = 0;
};

// An attention computes softmax(scale * q k' + mask) v.
struct AttentionParameters {
  // The scale is the product of all scalar factors. `heads` and `head_width` are set along with it.
  std::optional<double> scale;
  int64_t heads = 0;
  int64_t head_width = 0;
  // The scores pass through cap * tanh(score / cap), unless the cap is 0.
  std::optional<double> soft_cap;
  std::optional<bool> softmax_over_queries;
  // Whether the queries and the keys change places. This is set only if their shapes allow it.
  std::optional<bool> swapped;

  // Shared heads may be repeated along these axes. Along `tiled_axis` the whole set is repeated, and not each head.
  std::vector<size_t> repeated_axes;
  std::optional<size_t> tiled_axis;
  // Whether the node repeats both the keys and the values, and not just one of them.
  bool repeats_both = false;

  // The mask is either added or boolean, and has the keys on its last axis.
  ValueId mask = kNoValue;
  // Whether a boolean mask hides a key where it is true.
  bool true_hides = false;
  // A causal mask that no value holds has this shape, [queries, keys].
  std::optional<Shape> causal_mask;
};

// A rotary embedding computes x cos + rotate(x) sin, where rotate swaps the members of each pair and negates one.
struct RotaryParameters {
  ValueId cos = kNoValue;
  ValueId sin = kNoValue;
  int64_t pairs = 0;
  // Whether the members of a pair are neighbours, rather than half a row apart.
  bool interleaved = false;
  // Tables with a column for each element are laid out for one pairing. This says which pairing, and is empty if the
  // tables have a column for each pair.
  std::optional<bool> tables_interleaved;
};

// Each takes a node that has run, and whose first result has elements. It returns nothing if the node has no part in
// such an operation.
std::optional<Lifted<NormParameters>> lift_norm(GraphFacts& facts, const Node& node, ShapeOf shape_of);
std::optional<Lifted<AttentionParameters>> lift_attention(GraphFacts& facts, const Node& node, ShapeOf shape_of);
std::optional<Lifted<RotaryParameters>> lift_rotary(const GraphFacts& facts, const Node& node, ShapeOf shape_of);

// Returns how many consecutive elements a fused norm takes each of its statistics over.
int64_t row_length(const Node& norm, const Shape& shape);

}  // namespace ulpscope
