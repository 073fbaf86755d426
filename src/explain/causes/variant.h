#pragma once

// A variant is a small rewrite of the graph: something that a port might compute by mistake. Each file of this folder
// with an add_..._variants or add_..._mutations function proposes those of one family for one node.

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/lift.h"
#include "graph/rewrite.h"
#include "noise/history.h"

namespace ulpscope {

// A number that is fitted to the port.
struct Scalar {
  double original = 0;
  // Values that ports are known to use. The first must have a measurable effect.
  std::vector<double> usual;
  // No port can have a smaller one.
  double least = -std::numeric_limits<double>::infinity();
  // Whether its effect comes round, so that a small change does not point the way to a large one.
  bool is_periodic = false;
};

// How small a mistake's effect can be, as a share of the signal. A stage that passes is searched only for the mistakes
// that could hide under the bound of that pass.
inline constexpr double kAlwaysGross = 1;
inline constexpr double kMayBeSmall = 1e-3;
inline constexpr double kMayBeTiny = 0;

// Adds nodes, and returns what stands in for the first result of a site. The number is the value of a fitted scalar.
using BuildVariant = std::function<ValueId(Rewrite&, double)>;

// Builds a lifted operation with the parameters that it has.
template <typename Parameters>
BuildVariant building(Lifted<Parameters> operation) {
  return [lifted = std::move(operation)](Rewrite& rewrite, double) { return lifted.build(rewrite); };
}

// Builds a lifted operation with the fitted scalar in one of its parameters.
template <typename Parameters>
BuildVariant fitting(const Lifted<Parameters>& lifted, std::optional<double> Parameters::* field) {
  return [lifted, field](Rewrite& rewrite, double value) { return lifted.with(field, value).build(rewrite); };
}

struct Variant {
  // A stable word for scripts.
  std::string_view kind;
  // The subject of "... reproduces the port". With a scalar, "{}" stands for its value. Variants of several nodes with
  // the same text are also tried together, since a mistake in a kernel is made wherever the kernel is used.
  std::string change;
  BuildVariant build;
  double least_effect = kAlwaysGross;
  std::optional<Scalar> scalar;
  // Whether the mistake is made to two neighbouring nodes at once, such as the queries and the keys.
  bool comes_in_pairs = false;
  const Node* site = nullptr;
  bool is_mutation = false;
  // Whether it rounds values to a narrower format, as a lossy mode does everywhere.
  bool only_rounds = false;
};

// A node that has run, whose first result is floating-point data.
struct Site {
  History& history;
  const Node& node;
  std::vector<Variant>& variants;
  // The first row of the stage's matrices whose errors stand out, if not all do.
  std::optional<int64_t> first_token;

  ValueId input(size_t index) const { return operand_of(node, index); }
  const Shape& input_shape(size_t index) const { return history.shape(node.inputs[index]); }
  const Shape& shape() const { return history.shape(node.outputs[0]); }
  auto shape_of() const {
    return [this](ValueId id) -> const Shape& { return history.shape(id); };
  }

  void add(Variant variant) const;
  // Proposes the same node with one attribute set.
  void add_attribute_change(std::string_view kind, std::string change, std::string_view name, Attributes::Value value,
                            double least_effect = kAlwaysGross) const;
};

void add_activation_variants(const Site& site);
void add_attention_variants(const Site& site);
void add_channel_variants(const Site& site);
void add_mask_variants(const Site& site);
void add_norm_variants(const Site& site);
void add_operand_variants(const Site& site);
void add_overflow_variants(const Site& site);
void add_product_variants(const Site& site);
void add_rotary_variants(const Site& site);
void add_spatial_variants(const Site& site);
void add_sum_variants(const Site& site);
void add_top_k_variants(const Site& site);

void add_mask_mutations(const Site& site);
void add_narrowing_mutations(const Site& site);
void add_order_mutations(const Site& site);
void add_rotary_mutations(const Site& site);
void add_sum_mutations(const Site& site);
void add_term_mutations(const Site& site);
void add_window_mutations(const Site& site);

// The mistakes that ports often make, which are few enough to try on stages that pass too.
// An overflow takes a pass over the node's values to propose, and never hides in a stage that passes.
std::vector<Variant> variants_of(History& history, const Node& node, bool stage_differs);
// Returns the variants that are made by rule, of which there are several times as many.
std::vector<Variant> mutations_of(History& history, const Node& node, std::optional<int64_t> first_token);

// Whether it is a weight, perhaps cast or reshaped on its way.
bool is_weight(const History& history, ValueId id);

}  // namespace ulpscope
