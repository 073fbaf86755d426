#include <fmt/core.h>

#include <cmath>

#include "explain/causes/variant.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

void add_scale_variant(const Site& site, const Lifted<AttentionParameters>& lifted) {
  const double scale = *lifted.parameters.scale;
  const auto d = static_cast<double>(lifted.parameters.head_width);
  std::vector<double> usual = {scale * 0.9, 1, 1 / d};
  for (const double width : {d, d * static_cast<double>(lifted.parameters.heads), 2 * d, d / 2, d - 1, d + 1})
    usual.push_back(1 / std::sqrt(width));
  site.add({"attention_scale", fmt::format("an attention scale of {{}} in place of {:.6g}", scale),
            fitting(lifted, &AttentionParameters::scale), kMayBeSmall, FittedScalar{scale, usual, 0}});
}

// A softmax operator may be given any other axis, whether or not it belongs to an attention.
void add_softmax_axes(const Site& site) {
  const Shape& shape = site.shape();
  const auto rank = std::ssize(shape);
  const int64_t own = (site.node.axis() + rank) % rank;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    if (axis == own || shape[axis] == 1) continue;
    Node changed = site.node;
    // Older opsets flatten from the axis on.
    changed.opset = kNewestOpset;
    site.add({"softmax_axis", fmt::format("a softmax over axis {} in place of axis {}", axis, own),
              [changed, axis](Rewrite& rewrite, double) { return rewrite.with_attribute(changed, "axis", axis); }});
  }
}

}  // namespace

void add_attention_variants(const Site& site) {
  if (site.node.is(Family::softmax)) add_softmax_axes(site);
  const auto lifted = lift_attention(site.history, site.node, site.shape_of());
  if (!lifted) return;
  const AttentionParameters& attention = lifted->parameters;
  if (attention.scale) add_scale_variant(site, *lifted);
  if (attention.soft_cap.value_or(0) != 0) {
    site.add_omission({"activation_missing", "leaving out the soft cap",
                       building(lifted->with(&AttentionParameters::soft_cap, 0.0)), kMayBeSmall});
  }
  if (attention.softmax_over_queries == false) {
    site.add({"softmax_axis", "a softmax over the queries in place of the keys",
              building(lifted->with(&AttentionParameters::softmax_over_queries, true))});
  }
  if (attention.swapped == false) {
    site.add({"operands_swapped", "swapping the queries and the keys",
              building(lifted->with(&AttentionParameters::swapped, true))});
  }
  for (const size_t axis : attention.repeated_axes) {
    site.add({.kind = "heads_tiled",
              .change = "tiling the key and value heads (0, 1, 0, 1) in place of repeating them (0, 0, 1, 1)",
              .build = building(lifted->with(&AttentionParameters::tiled_axis, axis)),
              .comes_in_pairs = !attention.repeats_both});
  }
}

}  // namespace ulpscope
