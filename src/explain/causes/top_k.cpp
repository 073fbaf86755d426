// A top-k that keeps fewer scores. The shapes after it depend on k, so the others are given no weight instead.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "explain/causes/variant.h"
#include "graph/operator.h"
#include "numeric/special_values.h"

namespace ulpscope {

void add_top_k_variants(const Site& site) {
  const Node& node = site.node;
  // Some routers take only the indices from the top-k, and gather the gates by them.
  const Node* ranking = node.is("GatherElements") ? site.history.writer(site.input(1)) : &node;
  if (ranking == nullptr || !ranking->is("TopK")) return;
  const auto rank = std::ssize(site.shape());
  const int64_t axis = (ranking->axis() + rank) % rank;
  const int64_t k = site.shape()[axis];
  const double left_out = site.history.traits()[node.outputs[0]].may_be_masked ? -kInfinity : 0;
  for (int64_t kept = 1; kept < k; ++kept) {
    if (kept > 8 && kept != k - 1 && !std::has_single_bit(static_cast<uint64_t>(kept))) continue;
    site.add({"top_k", fmt::format("a top-{} in place of the top-{}", kept, k),
              [&node, rank, axis, k, kept, left_out](Rewrite& rewrite, double) {
                Shape shape(rank - axis, 1);
                shape[0] = k;
                std::vector<double> is_kept(k);
                std::fill_n(is_kept.begin(), kept, 1);
                return rewrite.op("Where", {rewrite.literal(Format::boolean, shape, is_kept), rewrite.add(node),
                                            rewrite.number(left_out)});
              }});
  }
}

}  // namespace ulpscope
