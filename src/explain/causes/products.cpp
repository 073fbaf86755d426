#include <numeric>
#include <set>

#include "explain/causes/variant.h"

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

}  // namespace

void add_product_variants(const Site& site) {
  if (site.node.is_any_of({"Conv", "ConvTranspose"})) add_kernel_variants(site);
  const size_t rank = site.node.is_any_of({"MatMul", "Gemm"}) ? site.input_shape(1).size() : 0;
  if (rank >= 2)
    add_transposition(site, rank - 2, rank - 1, rank == 2 ? "a transposed weight" : "a transposed second factor");
}

}  // namespace ulpscope
