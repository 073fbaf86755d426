#include <fmt/core.h>

#include "explain/causes/variant.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

// Proposes the site's node with one operand multiplied by `factor`. A factor of 0 leaves the operand out.
void add_scaled(const Site& site, size_t operand, double factor, std::string_view kind, std::string change,
                double least_effect) {
  Variant variant{kind, std::move(change),
                  [&node = site.node, operand, factor](Rewrite& rewrite, double) {
                    return rewrite.with_operand(node, operand,
                                                rewrite.op("Mul", {node.inputs[operand], rewrite.number(factor)}));
                  },
                  least_effect};
  factor == 0 ? site.add_omission(std::move(variant)) : site.add(std::move(variant));
}

void add_bias_variants(const Site& site, size_t operand) {
  add_scaled(site, operand, 0, "bias_missing", "leaving out the bias", kMayBeSmall);
  add_scaled(site, operand, 2, "bias_doubled", "adding the bias twice", kMayBeSmall);
}

// The residual is taken to be the operand of the sum that was computed first.
void add_residual_variants(const Site& site) {
  const size_t residual = std::less()(site.history.writer(site.input(0)), site.history.writer(site.input(1))) ? 0 : 1;
  add_scaled(site, residual, 0, "residual_missing", "leaving out the residual", kAlwaysGross);
  add_scaled(site, residual, 2, "residual_doubled", "adding the residual twice", kAlwaysGross);
  add_scaled(site, 1 - residual, 0, "branch_missing", "leaving out the branch that is added to the residual",
             10 * kMayBeSmall);
  add_scaled(site, 1 - residual, 2, "branch_doubled", "adding the branch twice", kAlwaysGross);
}

void add_missing_scale(const Site& site, size_t operand) {
  site.add_omission(
      {"scale_missing", "leaving out the scale", [x = site.input(1 - operand)](Rewrite&, double) { return x; }});
}

void add_changed_constant(const Site& site, size_t operand, double value) {
  if (value != 1 && (site.node.is("Mul") || (site.node.is("Div") && operand == 1))) add_missing_scale(site, operand);
  site.add({"constant_changed", fmt::format("{{}} in place of the constant {:.6g}", value),
            [&node = site.node, operand](Rewrite& rewrite, double other) {
              return rewrite.with_operand(node, operand, rewrite.number(other));
            },
            kAlwaysGross,
            FittedScalar{value, {value == 0 ? 0.1 : value * 1.1, site.node.is(Family::scaling) ? 1.0 : 0.0}}});
}

void add_gain_variants(const Site& site, size_t operand) {
  add_missing_scale(site, operand);
  site.add({"gain_plus_one", "a gain of 1 + weight", [&node = site.node, operand](Rewrite& rewrite, double) {
              return rewrite.with_operand(node, operand, rewrite.op("Add", {node.inputs[operand], rewrite.number(1)}));
            }});
}

void add_binary_variants(const Site& site) {
  History& history = site.history;
  const Node& node = site.node;
  // A node that another family has recognised is no plain sum or product: its addend may be an epsilon or a mask.
  const bool is_recognised = !site.variants.empty();
  for (size_t operand = 0; operand < 2 && !is_recognised; ++operand) {
    const auto value = history.scalar(site.input(operand));
    if (value) return add_changed_constant(site, operand, *value);
    if (!is_weight(history, site.input(operand))) continue;
    if (node.is(Family::addition)) return add_bias_variants(site, operand);
    if (node.is("Mul")) return add_gain_variants(site, operand);
  }
  if (node.is("Add") && !is_recognised) add_residual_variants(site);
}

}  // namespace

void add_operand_variants(const Site& site) {
  const Node& node = site.node;
  if (node.is(Family::addition) || node.is(Family::scaling) || node.is("Pow")) add_binary_variants(site);
  if (site.input(2) != kNoValue &&
      (node.is(Family::norm) || node.is_any_of({"Gemm", "Conv", "ConvTranspose", "BatchNormalization"}))) {
    add_bias_variants(site, 2);
  }
  if (node.inputs.size() == 2 &&
      (node.is("Concat") || (node.is_any_of({"Sub", "Div", "MatMul"}) && site.input_shape(0) == site.input_shape(1)))) {
    site.add({"operands_swapped", fmt::format("swapping the operands of the {}", node.operation()),
              [&node](Rewrite& rewrite, double) {
                Node swapped = node;
                std::swap(swapped.inputs[0], swapped.inputs[1]);
                return rewrite.add(swapped);
              }});
  }
}

}  // namespace ulpscope
