// Products of quantised codes. They are exact in every precision, since f64 holds each sum of 8-bit products.

#include <algorithm>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"

namespace ulpscope::ops {
namespace {

// Subtracts the zero point from a factor. A list of zero points runs along the axis that has `axes_behind` axes after
// it.
Array centred_codes(const Call& call, size_t factor, int axes_behind) {
  const Array& codes = call.input(factor);
  require(!codes.is_float(), "operand {} must hold integers, but is {}.", factor, name_of(codes.declared()));
  Array values = codes.as(Element::f64).redeclared(Format::f64);
  if (!call.has_input(factor + 2)) return values;
  const Array zero_point = call.input(factor + 2).as(Element::f64);
  Shape shape = zero_point.size() == 1 ? Shape() : zero_point.shape();
  if (shape.size() == 1) shape.resize(1 + std::max(axes_behind, 0), 1);
  Array centred = combined(Binary::subtract, values, zero_point.reshaped(shape));
  if (centred.shape() != codes.shape()) {
    fail("a zero point of shape {} does not suit codes of shape {}.", shape_text(zero_point.shape()),
         shape_text(codes.shape()));
  }
  return centred;
}

Results exact_sums(const Call& call, std::string_view product, const Array& a, const Array& b) {
  return only(Context().apply(product, {a, b}, call.attributes()).as(Element::i64).redeclared(Format::i32));
}

Results eval_matmul_integer(const Call& call) {
  return exact_sums(call, "MatMul", centred_codes(call, 0, 1), centred_codes(call, 1, 0));
}

Results eval_conv_integer(const Call& call) {
  const int rank = call.input(1).rank();
  return exact_sums(call, "Conv", centred_codes(call, 0, rank - 2), centred_codes(call, 1, rank - 1));
}

constexpr Operator kIntegerProductRows[] = {
    {"MatMulInteger", eval_matmul_integer, Role::selection, Operands::stored, 2, 4},
    {"ConvInteger", eval_conv_integer, Role::selection, Operands::stored, 2, 4, 1,
     "auto_pad dilations group kernel_shape pads strides"},
};

}  // namespace

std::span<const Operator> integer_product_operators() { return kIntegerProductRows; }

}  // namespace ulpscope::ops
