#include <fmt/core.h>

#include "explain/causes/variant.h"
#include "graph/operator.h"
#include "noise/norm_rows.h"

namespace ulpscope {
namespace {

constexpr std::string_view kUnbiased = "a variance that divides by n - 1";
constexpr std::string_view kNoMean = "a norm that does not subtract the mean";
constexpr std::string_view kWithMean = "a norm that subtracts the mean";
constexpr std::string_view kOutsideRoot = "adding epsilon after the square root";

Variant epsilon_variant(double epsilon, std::function<ValueId(Rewrite&, double)> build) {
  const double probe = epsilon < 5e-5 ? 1e-4 : 1e-5;
  return {"epsilon", fmt::format("an epsilon of {{}} in place of {:g}", epsilon), std::move(build), kMayBeTiny,
          Scalar{epsilon, {probe, 1e-5, 1e-6, 1e-12, 1e-8, 1e-7, 1e-4, 1e-3, 1e-2, 0}}};
}

// A fused norm as parameters, so that each variant is one change to them.
struct Norm {
  ValueId input;
  ValueId gain;
  ValueId bias;
  Shape shape;
  // The gain and the bias are reshaped to this.
  Shape affine_shape;
  // How many consecutive elements share their statistics.
  int64_t length = 0;
  double epsilon = 0;
  bool centred = true;
  bool unbiased = false;
  bool epsilon_outside = false;

  ValueId build(Rewrite& r) const {
    const auto mean = [&](ValueId x) { return r.op("ReduceMean", {x, r.integers({1})}); };
    ValueId x = r.op("Reshape", {input, r.integers({-1, length})});
    if (centred) x = r.op("Sub", {x, mean(x)});
    ValueId variance = mean(r.op("Mul", {x, x}));
    const auto n = static_cast<double>(length);
    if (unbiased) variance = r.op("Mul", {variance, r.number(n / (n - 1))});
    const ValueId root = epsilon_outside ? r.op("Add", {r.op("Sqrt", {variance}), r.number(epsilon)})
                                         : r.op("Sqrt", {r.op("Add", {variance, r.number(epsilon)})});
    const auto spread = [&](ValueId values) { return r.op("Reshape", {values, r.integers(affine_shape)}); };
    const ValueId y = r.op("Mul", {r.op("Reshape", {r.op("Div", {x, root}), r.integers(shape)}), spread(gain)});
    return bias == kNoValue ? y : r.op("Add", {y, spread(bias)});
  }
};

Norm fused_norm(const Site& site) {
  const Shape& shape = site.shape();
  Norm norm{site.input(0), site.input(1), site.input(2), shape, site.input_shape(1)};
  norm.epsilon = site.node.epsilon();
  norm.centred = !site.node.is("RMSNormalization");
  norm.length = row_length(site.node, shape);
  if (site.node.is_any_of({"LayerNormalization", "RMSNormalization"})) {
    if (norm.affine_shape.empty()) norm.affine_shape = {1};
  } else {
    norm.affine_shape.resize(shape.size() - 1, 1);
  }
  return norm;
}

void add_group_counts(const Site& site, const Norm& norm) {
  // Before opset 21, exporters write a group norm as an instance norm of [batch, groups, rest] with a gain of one.
  const Node* grouping =
      site.node.is("InstanceNormalization") ? site.history.made_by(norm.input, {"Reshape"}) : nullptr;
  const Shape& image = grouping != nullptr ? site.history.shape(grouping->inputs[0]) : norm.shape;
  if (image.size() < 2) return;
  const int64_t sample = element_count(norm.shape) / norm.shape[0];
  for (int64_t groups = 1; groups <= image[1]; ++groups) {
    const bool is_likely = groups <= 64 || groups == image[1];
    if (image[1] % groups != 0 || sample % groups != 0 || sample / groups == norm.length || !is_likely) continue;
    Norm other = norm;
    other.length = sample / groups;
    site.add({"group_count", fmt::format("{} groups in place of {}", groups, sample / norm.length),
              [other](Rewrite& rewrite, double) { return other.build(rewrite); }});
  }
}

void add_to_fused_norm(const Site& site) {
  const Norm norm = fused_norm(site);
  const auto add_toggled = [&](std::string_view kind, std::string_view change, bool Norm::* flag, double least_effect) {
    Norm other = norm;
    other.*flag = !(norm.*flag);
    site.add(
        {kind, std::string(change), [other](Rewrite& rewrite, double) { return other.build(rewrite); }, least_effect});
  };
  add_toggled("variance_unbiased", kUnbiased, &Norm::unbiased, kMayBeSmall / 100);
  add_toggled(norm.centred ? "mean_not_subtracted" : "mean_subtracted", norm.centred ? kNoMean : kWithMean,
              &Norm::centred, kMayBeSmall);
  add_toggled("epsilon_outside_root", kOutsideRoot, &Norm::epsilon_outside, kAlwaysGross);
  if (site.node.is_any_of({"GroupNormalization", "InstanceNormalization"})) add_group_counts(site, norm);
  site.add({"gain_plus_one", "a gain of 1 + weight", [&node = site.node](Rewrite& rewrite, double) {
              return rewrite.with_operand(node, 1, rewrite.op("Add", {node.inputs[1], rewrite.number(1)}));
            }});
}

void add_decomposed(const Site& site, const LiftedNorm& norm) {
  const Node& node = site.node;
  if (&node == norm.centring) {
    site.add({"mean_not_subtracted", std::string(kNoMean), [&node](Rewrite&, double) { return node.inputs[0]; },
              kMayBeSmall});
  } else if (&node == norm.variance) {
    const double n =
        static_cast<double>(element_count(site.input_shape(0))) / static_cast<double>(element_count(site.shape()));
    site.add({"variance_unbiased", std::string(kUnbiased),
              [&node, n](Rewrite& rewrite, double) {
                return rewrite.op("Mul", {rewrite.add(node), rewrite.number(n / (n - 1))});
              },
              kMayBeSmall / 100});
  } else if (const auto epsilon = site.history.scalar(site.input(norm.epsilon_operand))) {
    const size_t operand = norm.epsilon_operand;
    site.add(epsilon_variant(*epsilon, [&node, operand](Rewrite& rewrite, double value) {
      return rewrite.with_operand(node, operand, rewrite.number(value));
    }));
    // The root that follows undoes the square.
    site.add({"epsilon_outside_root", std::string(kOutsideRoot), [&node, operand](Rewrite& rewrite, double) {
                const ValueId root =
                    rewrite.op("Add", {rewrite.op("Sqrt", {node.inputs[1 - operand]}), node.inputs[operand]});
                return rewrite.op("Mul", {root, root});
              }});
  }
}

// x / sqrt(mean(x^2) + epsilon), where a port centres x first. It is tried at the last node, since x has other readers.
void add_centred_rms(const Site& site) {
  History& history = site.history;
  ValueId divisor = site.input(1);
  if (const Node* inverse = history.made_by(divisor, {"Reciprocal", "Div"})) divisor = inverse->inputs.back();
  const Node* root = history.made_by(divisor, {"Sqrt", "Pow"});
  const Node* add = root == nullptr ? nullptr : history.made_by(root->inputs[0], {"Add"});
  const auto lifted = add == nullptr ? std::nullopt : lift_norm(history, *add);
  const auto epsilon = lifted ? history.scalar(add->inputs[lifted->epsilon_operand]) : std::nullopt;
  if (!epsilon || lifted->centring != nullptr || !history.is_data(site.input(0)) || site.shape().empty()) return;
  site.add({"mean_subtracted", std::string(kWithMean),
            [x = site.input(0), epsilon = *epsilon](Rewrite& rewrite, double) {
              return rewrite.op("LayerNormalization", {x, rewrite.number(1)}, {{"epsilon", epsilon}});
            },
            kMayBeSmall});
}

}  // namespace

void add_norm_variants(const Site& site) {
  const Node& node = site.node;
  const bool is_fused = node.is(Family::norm);
  if (is_fused || node.is("BatchNormalization")) {
    site.add(epsilon_variant(node.epsilon(), [&node](Rewrite& rewrite, double value) {
      return rewrite.with_attribute(node, "epsilon", value);
    }));
  }
  if (is_fused) add_to_fused_norm(site);
  if (const auto norm = lift_norm(site.history, node)) add_decomposed(site, *norm);
  if (node.is(Family::scaling)) add_centred_rms(site);
}

}  // namespace ulpscope
