// Variants that read the right values in the wrong order, or from the wrong place.

#include <fmt/core.h>

#include <numeric>
#include <set>

#include "base/containers.h"
#include "explain/causes/variant.h"
#include "graph/operator.h"
#include "graph/ops/matrix.h"

namespace ulpscope {
namespace {

struct BlockPermutation {
  // This text continues the phrase "a weight in which".
  std::string text;
  // The permutation acts within blocks of `block` elements. `source` gives the index of the element that moves to a
  // place.
  int64_t block;
  std::function<int64_t(int64_t place, int64_t block)> source;

  ValueId apply(Rewrite& rewrite, ValueId x, int64_t axis, int64_t count) const {
    std::vector<int64_t> indices(count);
    for (int64_t i = 0; i < count; ++i) indices[i] = i - i % block + source(i % block, block);
    return rewrite.gather(x, axis, rewrite.integers(indices));
  }
};

// The block sizes are those of narrow codes that share a byte or a word, and those of quantised blocks and of heads.
std::vector<BlockPermutation> orders_of(int64_t count, std::string_view noun) {
  std::vector<BlockPermutation> orders;
  for (const int64_t block : {2, 4, 8}) {
    if (count % block != 0) continue;
    orders.push_back(
        {fmt::format("each {} {} are in reverse, as when codes are read from the wrong end of a byte or a word", block,
                     noun),
         block, [](int64_t place, int64_t size) { return size - 1 - place; }});
  }
  for (const int64_t block : std::set<int64_t>{8, 16, 32, 64, 128, 256, count}) {
    if (count % block != 0 || block % 2 != 0 || block < 4) continue;
    orders.push_back({fmt::format("the two halves of each {} {} are interleaved", block, noun), block,
                      [](int64_t place, int64_t size) { return place / 2 + place % 2 * (size / 2); }});
    orders.push_back({fmt::format("each {} {} are de-interleaved into two halves", block, noun), block,
                      [](int64_t place, int64_t size) { return place % (size / 2) * 2 + place / (size / 2); }});
  }
  return orders;
}

// A fused projection holds its parts, such as queries, keys and values, one after another or head by head.
std::vector<BlockPermutation> orders_of_parts(int64_t count) {
  std::vector<BlockPermutation> orders;
  for (const int64_t parts : {2, 3}) {
    for (int64_t width = 8; width <= 256 && width * parts < count; width *= 2) {
      if (count % (width * parts) != 0) continue;
      const int64_t heads = count / width / parts;
      const auto add = [&](std::string_view order, int64_t outer, int64_t inner) {
        orders.push_back({fmt::format("{} parts with heads of {} are read {}", parts, width, order), count,
                          [=](int64_t place, int64_t) {
                            return (place / width % inner * outer + place / width / inner) * width + place % width;
                          }});
      };
      add("head by head", parts, heads);
      add("one after another", heads, parts);
    }
  }
  return orders;
}

// Proposes other orders for the columns of an added table, such as one of sines and cosines by position.
void add_table_orders(const Site& site) {
  const auto table = site.history.fixed_operand(site.node);
  if (!table || site.input_shape(*table).size() < 2) return;
  const int64_t columns = site.input_shape(*table).back();
  for (const BlockPermutation& order : orders_of(columns, "columns")) {
    if (order.block != columns && order.block != 2) continue;
    site.add({"weight_permuted", "an added table in which " + order.text,
              [&node = site.node, index = *table, order, columns](Rewrite& rewrite, double) {
                return rewrite.with_operand(node, index, order.apply(rewrite, node.inputs[index], -1, columns));
              }});
  }
}

// Moving the activations in place of the weight gives the same products, and spares a copy of the weight.
void add_weight_orders(const Site& site) {
  const Node& node = site.node;
  const int64_t axis = ops::summed_axis(node, static_cast<int>(site.input_shape(0).size()));
  const int64_t inputs = site.input_shape(0)[axis];
  for (const BlockPermutation& order : orders_of(inputs, "inputs")) {
    site.add(
        {"weight_permuted", "a weight in which " + order.text, [&node, order, axis, inputs](Rewrite& rewrite, double) {
           // The activations take the inverse of the weight's order.
           std::vector<int64_t> inverse(inputs);
           for (int64_t i = 0; i < inputs; ++i)
             inverse[i - i % order.block + order.source(i % order.block, order.block)] = i;
           return rewrite.with_operand(node, 0, rewrite.gather(node.inputs[0], axis, rewrite.integers(inverse)));
         }});
  }
  const int64_t outputs = site.shape().back();
  std::vector<BlockPermutation> orders = orders_of(outputs, "outputs");
  append(orders, orders_of_parts(outputs));
  for (const BlockPermutation& order : orders) {
    site.add({"weight_permuted", "a weight in which " + order.text, [&node, order, outputs](Rewrite& rewrite, double) {
                return order.apply(rewrite, rewrite.add(node), -1, outputs);
              }});
  }
}

// Heads, groups and patches come from one axis that is cut in two, or two that are joined.
void add_split_orders(const Site& site) {
  const Shape& from = site.input_shape(0);
  const Shape& to = site.shape();
  const bool splits = to.size() == from.size() + 1;
  if (!splits && from.size() != to.size() + 1) return;
  const Shape& fine = splits ? to : from;
  const Shape& coarse = splits ? from : to;
  const auto axis = static_cast<size_t>(std::ranges::mismatch(coarse, fine).in1 - coarse.begin());
  if (axis == coarse.size() || fine[axis] * fine[axis + 1] != coarse[axis] || fine[axis] == 1) return;
  const std::vector<int64_t> order = exchanged_axes(fine.size(), axis, axis + 1);
  Shape swapped = fine;
  std::swap(swapped[axis], swapped[axis + 1]);
  site.add({"axes_swapped",
            fmt::format("{} an axis of {} as {} x {} in place of {} x {}", splits ? "splitting" : "joining",
                        coarse[axis], fine[axis + 1], fine[axis], fine[axis], fine[axis + 1]),
            [x = site.input(0), splits, swapped, order, &to](Rewrite& rewrite, double) {
              return rewrite.reshape(rewrite.transpose(splits ? rewrite.reshape(x, swapped) : x, order), to);
            }});
}

void add_index_offsets(const Site& site) {
  const auto rank = std::ssize(site.input_shape(0));
  const int64_t last = site.input_shape(0)[(site.node.attributes.integer("axis", 0) + rank) % rank] - 1;
  for (const int64_t offset : {1, -1, 2, -2}) {
    site.add({"index_offset", fmt::format("indices that are off by {:+} in a table of {}", offset, last + 1),
              [&node = site.node, offset, last](Rewrite& rewrite, double) {
                const ValueId moved = rewrite.op("Add", {node.inputs[1], rewrite.integer(offset)});
                return rewrite.with_operand(
                    node, 1, rewrite.op("Clip", {moved, rewrite.integer(-last - 1), rewrite.integer(last)}));
              }});
  }
}

}  // namespace

void add_order_mutations(const Site& site) {
  const Node& node = site.node;
  if (node.is_any_of({"MatMul", "Gemm"}) && !site.shape().empty() && is_weight(site.history, site.input(1)))
    add_weight_orders(site);
  if (node.is("Add")) add_table_orders(site);
  if (node.is("Reshape")) add_split_orders(site);
  if (node.is("Gather")) add_index_offsets(site);
  if (node.is("Transpose")) {
    site.add_omission(
        {"transpose_missing",
         fmt::format("a reshape in place of the transposition of {}", shape_text(site.input_shape(0))),
         [x = site.input(0), &shape = site.shape()](Rewrite& rewrite, double) { return rewrite.reshape(x, shape); }});
  }
}

}  // namespace ulpscope
