// Variants that sum over the wrong terms, or divide a mean by the wrong count.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numbers>
#include <set>

#include "explain/causes/variant.h"
#include "graph/operator.h"
#include "graph/ops/matrix.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

constexpr int64_t kLargestTile = 1 << 16;

// Returns the numbers of terms that a loop over whole tiles leaves out if it ignores the remainder, or stops a step
// early.
std::set<int64_t> tails_of(int64_t count) {
  std::set<int64_t> tails;
  for (int64_t tile = 1; tile < count && tile <= kLargestTile; tile *= 2) {
    if (count % tile != 0 || tile <= 64) tails.insert((count - 1) % tile + 1);
  }
  return tails;
}

// Returns the lengths that a kernel might pad `count` to.
std::set<int64_t> padded_lengths(int64_t count) {
  std::set<int64_t> lengths;
  for (int64_t tile = 8; tile <= std::max<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)), 256); tile *= 2) {
    if (count % tile != 0) lengths.insert((count / tile + 1) * tile);
  }
  return lengths;
}

// Returns a constant that broadcasts to `shape`. Along `axis`, its last `tail` elements are `dropped` and the others
// `kept`.
ValueId tail_mask(Rewrite& rewrite, const Shape& shape, size_t axis, int64_t tail, double kept, double dropped) {
  Shape extents(shape.size() - axis, 1);
  extents.front() = shape[axis];
  std::vector<double> values(shape[axis] - tail, kept);
  values.resize(shape[axis], dropped);
  return rewrite.literal(Format::f32, extents, values);
}

// `axis` is the summed axis of operand 0.
void add_dropped_tails(const Site& site, size_t axis) {
  const Shape& shape = site.input_shape(0);
  for (const int64_t tail : tails_of(shape[axis])) {
    site.add({"sum_tail_dropped", fmt::format("a sum that leaves out the last {} of its {} terms", tail, shape[axis]),
              [&node = site.node, &shape, axis, tail](Rewrite& rewrite, double) {
                const ValueId mask = tail_mask(rewrite, shape, axis, tail, 1, 0);
                return rewrite.with_operand(node, 0, rewrite.op("Mul", {node.inputs[0], mask}));
              },
              tail == 1 ? 10 * kMayBeSmall : kAlwaysGross});
  }
}

std::vector<size_t> reduced_axes(const Site& site) {
  const auto rank = std::ssize(site.input_shape(0));
  std::vector<int64_t> axes = site.node.attributes.integers("axes");
  if (const Array given = site.input(1) == kNoValue ? Array() : site.history.value(site.input(1))) {
    for (int64_t i = 0; i < given.size(); ++i) axes.push_back(static_cast<int64_t>(given.at(i)));
  }
  std::vector<size_t> result;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axes.empty() || std::ranges::any_of(axes, [&](int64_t one) { return (one + rank) % rank == axis; }))
      result.push_back(axis);
  }
  return result;
}

FittedScalar divisor_of(int64_t count) {
  const auto n = static_cast<double>(count);
  FittedScalar divisor{n, {1.05 * n, n - 1, n + 1, 1}, 1};
  for (const int64_t length : padded_lengths(count)) divisor.usual.push_back(static_cast<double>(length));
  return divisor;
}

void add_divisor(const Site& site, int64_t count, BuildVariant build) {
  site.add({"divisor", fmt::format("a mean that divides by {{}} in place of {}", count), std::move(build), kAlwaysGross,
            divisor_of(count)});
}

// Builds the node's softmax or log-softmax, with a denominator that sums over `terms`.
ValueId with_denominator(Rewrite& rewrite, const Node& node, int64_t axis, ValueId terms) {
  const ValueId total = rewrite.op("ReduceLogSumExp", {terms, rewrite.integers({axis})});
  const ValueId logarithm = rewrite.op("Sub", {node.inputs[0], total});
  return node.is("LogSoftmax") ? logarithm : rewrite.op("Exp", {logarithm});
}

void add_softmax_terms(const Site& site) {
  const Node& node = site.node;
  const Shape& shape = site.shape();
  const int64_t axis = (node.axis() + std::ssize(shape)) % std::ssize(shape);
  for (const int64_t tail : tails_of(shape[axis])) {
    const auto hidden = [&node, &shape, axis, tail](Rewrite& rewrite) {
      return rewrite.op("Add", {node.inputs[0], tail_mask(rewrite, shape, axis, tail, 0, -kInfinity)});
    };
    const std::string terms = fmt::format("the last {} of its {} terms", tail, shape[axis]);
    site.add({"sum_tail_dropped", "a softmax whose denominator leaves out " + terms,
              [&node, axis, hidden](Rewrite& rewrite, double) {
                return with_denominator(rewrite, node, axis, hidden(rewrite));
              }});
    if (node.is("LogSoftmax")) continue;
    site.add({"sum_tail_dropped", "a softmax that leaves out " + terms,
              [&node, hidden](Rewrite& rewrite, double) { return rewrite.with_operand(node, 0, hidden(rewrite)); }});
  }
  FittedScalar zeros{0, {1, 1}, 0};
  for (const int64_t length : padded_lengths(shape[axis]))
    zeros.usual.push_back(static_cast<double>(length - shape[axis]));
  site.add({"padding_counted", "a softmax whose denominator also counts {} scores of zero",
            [&node, &shape, axis](Rewrite& rewrite, double count) {
              Shape one = shape;
              one[axis] = 1;
              const ValueId extra = rewrite.expand(rewrite.number(std::log(count)), one);
              return with_denominator(rewrite, node, axis, rewrite.concat({node.inputs[0], extra}, axis));
            },
            kAlwaysGross, zeros});
}

// A sink is a score that is joined to those of the keys, and only takes weight from them.
void add_sink_variants(const Site& site) {
  const auto is_softmax = [](const Node* reader) { return reader->is(Family::softmax); };
  const ValueId joined = site.node.outputs[0];
  const bool leads_to_softmax =
      site.history.traits()[joined].may_be_masked || std::ranges::any_of(site.history.readers(joined), is_softmax);
  for (size_t part = 0; leads_to_softmax && part < site.node.inputs.size(); ++part) {
    if (site.input_shape(part).back() != 1 || site.shape().back() == 1) continue;
    const auto shifted_sink = [&](std::string_view kind, std::string change, double offset) {
      return Variant{kind, std::move(change), [&node = site.node, part, offset](Rewrite& rewrite, double) {
                       return rewrite.with_operand(node, part,
                                                   rewrite.op("Add", {node.inputs[part], rewrite.number(offset)}));
                     }};
    };
    site.add(shifted_sink("term_doubled", "counting the attention sink twice", std::numbers::ln2));
    site.add_omission(shifted_sink("term_missing", "leaving out the attention sink", -kInfinity));
  }
}

}  // namespace

void add_sum_variants(const Site& site) {
  const Node& node = site.node;
  if (node.is_any_of({"Conv", "ConvTranspose"})) {
    add_dropped_tails(site, 1);
  } else if (node.is_any_of({"MatMul", "Gemm"})) {
    add_dropped_tails(site, ops::summed_axis(node, static_cast<int>(site.input_shape(0).size())));
  } else if (node.is_any_of({"ReduceSum", "ReduceMean"})) {
    for (const size_t axis : reduced_axes(site)) add_dropped_tails(site, axis);
  }
}

void add_sum_mutations(const Site& site) {
  const Node& node = site.node;
  if (node.is(Family::softmax) && !site.shape().empty()) add_softmax_terms(site);
  if (node.is("Concat") && !site.shape().empty()) add_sink_variants(site);
  if (node.is_any_of({"ReduceMean", "ReduceSum", "GlobalAveragePool"})) {
    const int64_t count = element_count(site.input_shape(0)) / element_count(site.shape());
    const auto scaled = [&node](Rewrite& rewrite, double factor) {
      return rewrite.op("Mul", {rewrite.add(node), rewrite.number(factor)});
    };
    const auto n = static_cast<double>(count);
    if (count > 1 && node.is("ReduceSum")) {
      site.add({"divisor", "a mean in place of the sum",
                [scaled, n](Rewrite& rewrite, double) { return scaled(rewrite, 1 / n); }});
    } else if (count > 1) {
      add_divisor(site, count, [scaled, n](Rewrite& rewrite, double other) { return scaled(rewrite, n / other); });
    }
  }
  if (const auto norm = node.is(Family::norm) ? lift_norm(site.history, node, site.shape_of()) : std::nullopt) {
    add_divisor(site, row_length(node, site.shape()), fitting(*norm, &NormParameters::divisor));
  }
}

// Proposes a top-k that keeps fewer scores. The shapes after it depend on k, so the dropped scores stay in place and
// are given no weight.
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
