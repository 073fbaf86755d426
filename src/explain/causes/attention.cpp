#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "explain/causes/variant.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

constexpr std::string_view kTiled =
    "tiling the key and value heads (0, 1, 0, 1) in place of repeating them (0, 0, 1, 1)";

Variant scale_variant(double scale, int64_t head_width, int64_t heads, std::function<ValueId(Rewrite&, double)> build) {
  const auto d = static_cast<double>(head_width);
  std::vector<double> usual = {scale * 0.9, 1, 1 / d};
  for (const double width : {d, d * static_cast<double>(heads), 2 * d, d / 2, d - 1, d + 1})
    usual.push_back(1 / std::sqrt(width));
  return {"attention_scale", fmt::format("an attention scale of {{}} in place of {:.6g}", scale), std::move(build),
          kMayBeSmall, Scalar{scale, usual}};
}

// The factor that a Mul or a Div applies, if it is a known scalar.
std::optional<double> factor_of(History& history, const Node& node) {
  const auto right = history.scalar(node.inputs[1]);
  if (node.is("Div")) return right ? std::optional(1 / *right) : std::nullopt;
  return right ? right : history.scalar(node.inputs[0]);
}

void add_decomposed_scale(const Site& site, const LiftedAttention& attention) {
  History& history = site.history;
  // One variant is enough where the nodes lie in one stage, but a dump may come between any two.
  const bool scales_here = std::ranges::count(attention.scalings, &site.node) != 0 && factor_of(history, site.node);
  double scale = 1;
  bool scales_anywhere = false;
  for (const Node* scaling : attention.scalings) {
    const auto factor = factor_of(history, *scaling);
    scale *= factor.value_or(1);
    scales_anywhere |= factor.has_value();
  }
  if (!scales_here && (scales_anywhere || &site.node != attention.product)) return;
  const Shape& queries =
      history.has(attention.product->inputs[0]) ? history.shape(attention.product->inputs[0]) : site.shape();
  if (queries.empty() || scale == 0) return;
  // The scalings of the queries and of the keys would otherwise be changed together, and so twice.
  if (scales_here && &site.node != attention.scalings.front() && history.has(attention.product->outputs[0])) return;
  site.add(scale_variant(scale, queries.back(), queries.size() > 2 ? queries[queries.size() - 3] : 1,
                         [&node = site.node, scale](Rewrite& rewrite, double value) {
                           return rewrite.op("Mul", {rewrite.add(node), rewrite.number(value / scale)});
                         }));
}

constexpr std::string_view kSwapped = "swapping the queries and the keys";

// k q' is the transpose of q k'.
void add_transposed_scores(const Site& site) {
  const Shape& shape = site.shape();
  const size_t rank = shape.size();
  if (rank < 2 || shape[rank - 1] != shape[rank - 2]) return;
  const std::vector<int64_t> order = exchanged_axes(rank, rank - 1, rank - 2);
  site.add({"operands_swapped", std::string(kSwapped), [&node = site.node, order](Rewrite& rewrite, double) {
              return rewrite.op("Transpose", {rewrite.add(node)}, {{"perm", order}});
            }});
}

void add_softmax_axes(const Site& site) {
  const Shape& shape = site.shape();
  const auto rank = std::ssize(shape);
  const int64_t own = (site.node.attributes.integer("axis", site.node.opset < 13 ? 1 : -1) + rank) % rank;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    if (axis == own || shape[axis] == 1) continue;
    Node changed = site.node;
    // Older opsets flatten from the axis on.
    changed.opset = kNewestOpset;
    site.add({"softmax_axis", fmt::format("a softmax over axis {} in place of axis {}", axis, own),
              [changed, axis](Rewrite& rewrite, double) { return rewrite.with_attribute(changed, "axis", axis); }});
  }
}

// Exporters repeat heads by expanding [.., heads, 1, ..] to [.., heads, repeats, ..], and merging the two axes.
void add_tiled_expansion(const Site& site) {
  const Shape& from = site.input_shape(0);
  const Shape& to = site.shape();
  if (from.size() != to.size()) return;
  for (size_t axis = 1; axis < to.size(); ++axis) {
    if (from[axis] == to[axis] || to[axis - 1] == 1) continue;
    const std::vector<int64_t> order = exchanged_axes(to.size(), axis - 1, axis);
    site.add({.kind = "heads_tiled",
              .change = std::string(kTiled),
              .build =
                  [&node = site.node, order, to](Rewrite& rewrite, double) {
                    return rewrite.op("Reshape", {rewrite.op("Transpose", {rewrite.add(node)}, {{"perm", order}}),
                                                  rewrite.integers(to)});
                  },
              .comes_in_pairs = true});
  }
}

void add_to_fused_attention(const Site& site) {
  const Node& node = site.node;
  const Shape& queries = site.input_shape(0);
  const bool is_split = queries.size() == 4;
  const int64_t heads = is_split ? queries[1] : node.attributes.integer("q_num_heads");
  const int64_t width = is_split ? queries[3] : queries[2] / heads;
  site.add(
      scale_variant(node.attributes.number("scale", 1 / std::sqrt(static_cast<double>(width))), width, heads,
                    [&node](Rewrite& rewrite, double value) { return rewrite.with_attribute(node, "scale", value); }));
  if (node.attributes.number("softcap", 0) != 0) {
    site.add_attribute_change("activation_missing", "leaving out the soft cap", "softcap", 0.0, kMayBeSmall);
  }
  site.add_attribute_change("softmax_axis", "a softmax over the queries in place of the keys", "softmax_axis",
                            int64_t{-2});
  if (queries == site.input_shape(1)) site.add_operand_swap(std::string(kSwapped));
  const int64_t shared = is_split ? site.input_shape(1)[1] : node.attributes.integer("kv_num_heads");
  if (shared == heads || shared == 1) return;
  site.add({"heads_tiled", std::string(kTiled), [&node, is_split, heads, shared](Rewrite& rewrite, double) {
              Node tiled = node;
              const int64_t repeats = heads / shared;
              const ValueId counts = rewrite.integers(is_split ? Shape{1, repeats, 1, 1} : Shape{1, 1, repeats});
              for (const size_t i : {1, 2}) tiled.inputs[i] = rewrite.op("Tile", {node.inputs[i], counts});
              return is_split ? rewrite.add(tiled) : rewrite.with_attribute(tiled, "kv_num_heads", heads);
            }});
}

}  // namespace

void add_attention_variants(const Site& site) {
  if (site.node.is("Attention")) add_to_fused_attention(site);
  if (site.node.is(Family::softmax)) add_softmax_axes(site);
  if (site.node.is("Expand")) add_tiled_expansion(site);
  if (!site.node.is_any_of({"Mul", "Div", "MatMul", "Einsum"})) return;
  const auto attention = lift_attention(site.history, site.node);
  if (!attention) return;
  add_decomposed_scale(site, *attention);
  if (attention->product == &site.node) add_transposed_scores(site);
}

}  // namespace ulpscope
