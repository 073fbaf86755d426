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
struct FittedScalar {
  double original = 0;
  // These are values that ports are known to use. The first is the probe for the fit, and must have a measurable
  // effect.
  std::vector<double> usual;
  // No port can have a smaller value than this.
  double least = -std::numeric_limits<double>::infinity();
  // Whether the effect is periodic in the scalar, so that a small change does not point toward a large one.
  bool is_periodic = false;
};

// These say how small a mistake's effect can be, as a fraction of the signal. A stage that passes is searched only for
// the mistakes that could hide under the bound of that pass.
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
  // This is the subject of the sentence "... reproduces the port". With a scalar, "{}" stands for its value. Variants
  // of several nodes with the same text are also tried together, since a mistake in a kernel is made wherever the
  // kernel is used.
  std::string change;
  BuildVariant build;
  double least_effect = kAlwaysGross;
  std::optional<FittedScalar> scalar;
  // Whether the mistake is made to two neighbouring nodes at once, such as the queries and the keys.
  bool comes_in_pairs = false;
  const Node* site = nullptr;
  bool is_mutation = false;
  // Whether the variant only rounds values to a narrower format, as a lossy mode does everywhere.
  bool only_rounds = false;
  // Whether libraries compute in this way unless told not to, which makes it the likelier of two that fit equally well.
  bool is_library_default = false;
  // Whether the variant leaves out a term, a factor or a step. The zeros that an overflow leaves can look the same.
  bool is_omission = false;
};

// A node for which variants are proposed. It has run, and its first result is floating-point data.
struct Site {
  History& history;
  const Node& node;
  std::vector<Variant>& variants;
  // If the errors are confined to some rows of the stage's matrices, this is the first of those rows.
  std::optional<int64_t> first_token;

  ValueId input(size_t index) const { return operand_of(node, index); }
  const Shape& input_shape(size_t index) const { return history.shape(node.inputs[index]); }
  const Shape& shape() const { return history.shape(node.outputs[0]); }
  auto shape_of() const {
    return [this](ValueId id) -> const Shape& { return history.shape(id); };
  }

  void add(Variant variant) const;
  // Adds a variant with Variant::is_omission set.
  void add_omission(Variant variant) const;
  // Proposes the same node with one attribute set.
  void add_attribute_change(std::string_view kind, std::string change, std::string_view name,
                            Attributes::Value value) const;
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

// Returns the mistakes that ports often make, which are few enough to try on stages that pass too. Overflows are
// included only if the stage differs: proposing one takes a pass over the node's values, and none can hide in a stage
// that passes.
std::vector<Variant> variants_of(History& history, const Node& node, bool stage_differs);
// Returns the mutations: variants that are generated by general rules. They are several times as many as the common
// mistakes.
std::vector<Variant> mutations_of(History& history, const Node& node, std::optional<int64_t> first_token);

// Whether the value is a weight, which may have been cast or reshaped.
bool is_weight(const History& history, ValueId id);

}  // namespace ulpscope
