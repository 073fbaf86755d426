// Variants in which one value is rounded to a narrower format than the precision declares.

#include <fmt/core.h>

#include <cmath>

#include "explain/causes/variant.h"
#include "graph/operator.h"
#include "noise/node_rounding.h"

namespace ulpscope {
namespace {

void add_rounding(const Site& site, Variant variant) {
  variant.only_rounds = true;
  site.add(std::move(variant));
}

void add_narrow_factors(const Site& site, Format format) {
  Variant variant{format == Format::tf32 ? "tf32_operands" : "lower_precision",
                  fmt::format("rounding both factors of the {} to {}", site.node.operation(),
                              format == Format::tf32 ? "tf32 (or to f16, which has its digits)" : name_of(format)),
                  [&node = site.node, format](Rewrite& rewrite, double) {
                    Node narrow = node;
                    for (const size_t i : {0, 1}) narrow.inputs[i] = rewrite.rounded(node.inputs[i], format);
                    return rewrite.add(narrow);
                  }};
  variant.is_library_default = format == Format::tf32;
  add_rounding(site, std::move(variant));
}

// A linear layer in a narrow format rounds its factors, its bias and its result. The site is its last node.
void add_narrow_layer(const Site& site, Format format) {
  const Node* product = &site.node;
  const auto bias = site.node.is("Add") ? site.history.fixed_operand(site.node) : std::nullopt;
  if (bias) product = site.history.writer(site.input(1 - *bias));
  if (product == nullptr || !product->is(Family::product)) return;
  add_rounding(site, {"lower_precision", fmt::format("computing the {} in {}", product->operation(), name_of(format)),
                      [&node = site.node, product, bias, format](Rewrite& rewrite, double) {
                        Node narrow = *product;
                        for (ValueId& id : narrow.inputs) id = id == kNoValue ? id : rewrite.rounded(id, format);
                        ValueId result = rewrite.add(narrow);
                        if (bias) result = rewrite.op("Add", {result, rewrite.rounded(node.inputs[*bias], format)});
                        return rewrite.rounded(result, format);
                      }});
}

void add_narrow_angles(const Site& site, Format format) {
  const auto text = [&](std::string_view what) { return fmt::format("rounding {} to {}", what, name_of(format)); };
  site.add({"narrow_angles", text("the angles"), [&node = site.node, format](Rewrite& rewrite, double) {
              return rewrite.with_operand(node, 0, rewrite.rounded(node.inputs[0], format));
            }});
  const Node* product = site.history.made_by(site.input(0), {"Mul", "MatMul"});
  if (product == nullptr) return;
  site.add({"narrow_angles", text("the angles and their factors"),
            [&node = site.node, product, format](Rewrite& rewrite, double) {
              Node narrow = *product;
              for (ValueId& factor : narrow.inputs) factor = rewrite.rounded(factor, format);
              return rewrite.with_operand(node, 0, rewrite.rounded(rewrite.add(narrow), format));
            }});
}

// Rounds each step from the grid's range, -1 to 1, to a pixel coordinate, as PyTorch's grid_sample does on a CPU.
void add_narrow_sample_points(const Site& site, Format format) {
  const Shape& image = site.input_shape(0);
  const bool is_aligned = site.node.attributes.integer("align_corners", 0) != 0;
  std::vector<double> halves;
  for (size_t axis = image.size() - 1; axis >= 2; --axis)
    halves.push_back(static_cast<double>(image[axis] - (is_aligned ? 1 : 0)) / 2);
  site.add({"narrow_sample_points", fmt::format("computing the sample points in {}", name_of(format)),
            [&node = site.node, halves, is_aligned, format](Rewrite& rewrite, double) {
              const auto step = [&](std::string_view name, ValueId a, ValueId b) {
                return rewrite.rounded(rewrite.op(name, {a, b}), format);
              };
              const ValueId scale = rewrite.literal(Format::f32, {std::ssize(halves)}, halves);
              const ValueId one = rewrite.number(1);
              const ValueId shift = rewrite.number(is_aligned ? 0 : 0.5);
              const ValueId pixel = step("Sub", step("Mul", step("Add", node.inputs[1], one), scale), shift);
              const ValueId fraction = rewrite.op("Div", {rewrite.op("Add", {pixel, shift}), scale});
              return rewrite.with_operand(node, 1, rewrite.op("Sub", {fraction, one}));
            }});
}

}  // namespace

// A port may keep most of its large values in f32, and miss one.
void add_overflow_variants(const Site& site) {
  if (site.history.precision().base.stored_format(Format::f32) != Format::f16) return;
  if (site.node.op->role != Role::arithmetic || is_transparent(site.node)) return;
  if (site.history.traits()[site.node.outputs[0]].may_be_masked) return;
  const Array values = site.history.value(site.node.outputs[0]);
  bool overflows = false;
  for (int64_t i = 0; i < values.size() && !overflows; ++i)
    overflows = std::abs(values.at(i)) > max_finite(Format::f16);
  if (!overflows) return;
  site.add({"overflow", fmt::format("letting the result of the {} overflow f16", site.node.operation()),
            [&node = site.node](Rewrite& rewrite, double) { return rewrite.rounded(rewrite.add(node), Format::f16); }});
}

void add_narrowing_mutations(const Site& site) {
  const Node& node = site.node;
  History& history = site.history;
  if (node.is(Family::rearrangement) || is_transparent(node)) return;
  const bool is_data = history.is_data(node.outputs[0]);
  // A value that serves only to rank scores is held in f32 in any precision.
  const Format stored = history.traits()[node.outputs[0]].is_biased_ranking
                            ? Format::f32
                            : history.precision().base.stored_format(Format::f32);
  const auto is_narrower = [&](Format format) {
    return is_data && Grid::of(format).fraction_bits < Grid::of(stored).fraction_bits;
  };
  for (const Format format : {Format::tf32, Format::bf16}) {
    if (node.is(Family::product) && node.inputs.size() > 1 && is_narrower(format)) add_narrow_factors(site, format);
  }
  for (const Format format : {Format::f16, Format::bf16}) {
    if (node.is(Family::periodic)) add_narrow_angles(site, format);
    if (node.is("GridSample")) add_narrow_sample_points(site, format);
    if (!is_narrower(format)) continue;
    add_narrow_layer(site, format);
    add_rounding(
        site, {"lower_precision", fmt::format("rounding the result of the {} to {}", node.operation(), name_of(format)),
               [&node, format](Rewrite& rewrite, double) { return rewrite.rounded(rewrite.add(node), format); }});
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      // A value that has no other reader is rounded as the result of its own node.
      const ValueId id = node.inputs[operand];
      if (!history.is_float(id) || (history.is_data(id) && !is_weight(history, id) && history.writer(id) != nullptr &&
                                    !history.is_anchor(id) && history.readers(id).size() == 1))
        continue;
      add_rounding(site,
                   {"lower_precision",
                    fmt::format("rounding operand {} of the {} to {}", operand, node.operation(), name_of(format)),
                    [&node, operand, format](Rewrite& rewrite, double) {
                      return rewrite.with_operand(node, operand, rewrite.rounded(node.inputs[operand], format));
                    }});
    }
  }
}

}  // namespace ulpscope
