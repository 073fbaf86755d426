#pragma once

// A variant is a small rewrite of the graph: something that a port might compute by mistake. Each file of this folder
// with an add_..._variants function proposes those of one family for one node.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/rewrite.h"
#include "noise/history.h"

namespace ulpscope {

// A number that is fitted to the port.
struct Scalar {
  double original = 0;
  // Values that ports are known to use. The first must have a measurable effect.
  std::vector<double> usual;
};

// How small a mistake's effect can be, as a share of the signal. A stage that passes is searched only for the mistakes
// that could hide under the bound of that pass.
inline constexpr double kAlwaysGross = 1;
inline constexpr double kMayBeSmall = 1e-3;
inline constexpr double kMayBeTiny = 0;

struct Variant {
  // A stable word for scripts.
  std::string_view kind;
  // The subject of "... reproduces the port". With a scalar, "{}" stands for its value. Variants of several nodes with
  // the same text are also tried together, since a mistake in a kernel is made wherever the kernel is used.
  std::string change;
  // Adds nodes, and returns what stands in for the first result of the site. The number is the scalar's value.
  std::function<ValueId(Rewrite&, double)> build;
  double least_effect = kAlwaysGross;
  std::optional<Scalar> scalar;
  // Whether the mistake is made to two neighbouring nodes at once, such as the queries and the keys.
  bool comes_in_pairs = false;
  const Node* site = nullptr;
};

// A node that has run, whose first result is floating-point data.
struct Site {
  History& history;
  const Node& node;
  std::vector<Variant>& variants;

  ValueId input(size_t index) const { return index < node.inputs.size() ? node.inputs[index] : kNoValue; }
  const Shape& input_shape(size_t index) const { return history.shape(node.inputs[index]); }
  const Shape& shape() const { return history.shape(node.outputs[0]); }

  void add(Variant variant) const;
  // The same node with one attribute set.
  void add_attribute_change(std::string_view kind, std::string change, std::string_view name, Attributes::Value value,
                            double least_effect = kAlwaysGross) const;
  // The same node with its first two operands exchanged.
  void add_operand_swap(std::string change) const;
};

void add_activation_variants(const Site& site);
void add_attention_variants(const Site& site);
void add_channel_variants(const Site& site);
void add_mask_variants(const Site& site);
void add_norm_variants(const Site& site);
void add_operand_variants(const Site& site);
void add_product_variants(const Site& site);
void add_rotary_variants(const Site& site);
void add_spatial_variants(const Site& site);

// Those of every family.
std::vector<Variant> variants_of(History& history, const Node& node);

}  // namespace ulpscope
