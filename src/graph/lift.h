#pragma once

// Recognises what exporters spell out as many small nodes. Each function looks from one node, and returns the
// parameters of the larger operation that the node belongs to.

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace ulpscope {

// A graph, and what one run has shown of it so far.
class GraphFacts {
 public:
  explicit GraphFacts(const Graph& graph);
  virtual ~GraphFacts() = default;

  const Graph& graph() const { return graph_; }
  const Node* writer(ValueId id) const { return id == kNoValue ? nullptr : writers_[id]; }
  std::span<const Node* const> all_writers() const { return writers_; }
  std::span<const Node* const> readers(ValueId id) const { return readers_[id]; }
  // The value behind any casts and identities.
  ValueId source(ValueId id) const;
  // The node behind any casts and identities, if it is one of these.
  const Node* made_by(ValueId id, std::initializer_list<std::string_view> ops) const;

  // Whether it depends on the activations or on a weight matrix.
  virtual bool is_data(ValueId id) const = 0;
  // Its value, if it is a single number and not data.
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

// The activation that ends at `node`. It is recognised by its values on a grid, so its spelling does not matter.
std::optional<LiftedActivation> lift_activation(GraphFacts& facts, const Node& node);

// A normalisation up to its root: sqrt(mean((x - mean(x))^2) + epsilon), or the same without the inner mean.
struct LiftedNorm {
  // Null if there is no inner mean.
  const Node* centring = nullptr;
  const Node* variance = nullptr;
  size_t epsilon_operand = 1;
};

// The norm whose centring, variance or epsilon `node` is.
std::optional<LiftedNorm> lift_norm(const GraphFacts& facts, const Node& node);

// The way from queries and keys to a Softmax.
struct LiftedAttention {
  const Node* product = nullptr;
  // Those that multiply or divide by a scalar, before or after the product.
  std::vector<const Node*> scalings;
  // The Add and Where nodes that bring in a mask or a bias, each with the index of that operand.
  std::vector<std::pair<const Node*, size_t>> maskings;
};

// The attention whose product, scaling or masking `node` is.
std::optional<LiftedAttention> lift_attention(const GraphFacts& facts, const Node& node);

// x cos + rotate(x) sin, where rotate swaps the members of each pair and negates one.
struct LiftedRotary {
  ValueId input;
  ValueId cos;
  ValueId sin;
  // Whether the members of a pair are neighbours, rather than half a row apart.
  bool interleaved;
};

// The rotary embedding that ends at `node`.
std::optional<LiftedRotary> lift_rotary(const GraphFacts& facts, const Node& node);

}  // namespace ulpscope
