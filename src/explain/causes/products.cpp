#include <fmt/core.h>

#include <numeric>
#include <set>

#include "explain/causes/variant.h"
#include "graph/ops/matrix.h"

namespace ulpscope {
namespace {

// Swaps two axes of operand 1 and keeps its shape: the bytes of one layout, read as the other.
void add_transposition(const Site& site, size_t first, size_t second, std::string_view change) {
  const Shape& shape = site.input_shape(1);
  if (shape[first] == 1 || shape[second] == 1) return;
  const std::vector<int64_t> order = exchanged_axes(shape.size(), first, second);
  Shape swapped = shape;
  std::swap(swapped[first], swapped[second]);
  // Unless the two extents are equal, it matters which side has the other layout.
  for (const Shape& stored : std::set{shape, swapped}) {
    site.add({"weight_transposed", std::string(change) + (stored == shape ? "" : " (stored in the other order)"),
              [&node = site.node, stored, order, shape](Rewrite& rewrite, double) {
                const ValueId turned = rewrite.transpose(rewrite.reshape(node.inputs[1], stored), order);
                return rewrite.with_operand(node, 1, rewrite.reshape(turned, shape));
              }});
  }
}

void add_kernel_variants(const Site& site) {
  const Shape& shape = site.input_shape(1);
  add_transposition(site, 0, 1, "a kernel with its input and output channels exchanged");
  if (element_count(std::span(shape).subspan(2)) == 1) return;
  if (shape.size() == 4) add_transposition(site, 2, 3, "a kernel with its rows and columns exchanged");
  site.add({"kernel_flipped", "a flipped kernel (convolution in place of correlation)",
            [&node = site.node, count = shape.size() - 2](Rewrite& rewrite, double) {
              std::vector<int64_t> axes(count);
              std::iota(axes.begin(), axes.end(), 2);
              return rewrite.with_operand(node, 1, rewrite.reversed(node.inputs[1], axes));
            }});
}

// A loop over whole tiles with no remainder, or one that stops a step early. `axis` is the summed axis of operand 0.
void add_dropped_tails(const Site& site, size_t axis) {
  const Shape& shape = site.input_shape(0);
  const int64_t count = shape[axis];
  std::set<int64_t> tails = {1};
  for (int64_t tile = 2; tile <= 1024; tile *= 2) {
    if (tile < count && (count % tile != 0 || tile <= 64)) tails.insert((count - 1) % tile + 1);
  }
  for (const int64_t tail : tails) {
    if (tail >= count) continue;
    Shape extents(shape.size() - axis, 1);
    extents.front() = count;
    site.add({"sum_tail_dropped", fmt::format("a sum that leaves out the last {} of its {} terms", tail, count),
              [&node = site.node, extents, count, tail](Rewrite& rewrite, double) {
                std::vector<double> kept(count - tail, 1);
                kept.resize(count);
                const ValueId mask = rewrite.constant(Array::of(Format::f32, extents, kept));
                return rewrite.with_operand(node, 0, rewrite.op("Mul", {node.inputs[0], mask}));
              },
              tail == 1 ? 10 * kMayBeSmall : kAlwaysGross});
  }
}

}  // namespace

void add_product_variants(const Site& site) {
  const Node& node = site.node;
  if (node.is_any_of({"Conv", "ConvTranspose"})) {
    add_kernel_variants(site);
    add_dropped_tails(site, 1);
  } else if (node.is_any_of({"MatMul", "Gemm"})) {
    const size_t rank = site.input_shape(1).size();
    if (rank >= 2)
      add_transposition(site, rank - 2, rank - 1, rank == 2 ? "a transposed weight" : "a transposed second factor");
    add_dropped_tails(site, ops::summed_axis(node, static_cast<int>(site.input_shape(0).size())));
  } else if (node.is_any_of({"ReduceSum", "ReduceMean"}) && !site.input_shape(0).empty()) {
    // Only sums along rows, the ones that kernels split into lanes.
    const Shape& shape = site.input_shape(0);
    if (element_count(site.shape()) * shape.back() == element_count(shape)) add_dropped_tails(site, shape.size() - 1);
  }
}

}  // namespace ulpscope
