#include "graph/operator.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops/families.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

// Integers of every width are computed in i64, and so have to be wrapped around to their declared width.
Array wrapped(const Array& array) {
  const Format format = array.declared();
  if (array && format == Format::u64) {
    require(std::ranges::none_of(array.values<int64_t>(), [](int64_t value) { return value < 0; }),
            "u64 values from 2^63 up are not supported.");
  }
  if (!array || array.is_float() || info(format).bits == 64 || format == Format::boolean) return array;
  Array result(Element::i64, format, array.shape());
  std::ranges::transform(array.values<int64_t>(), result.writable<int64_t>().begin(),
                         [format](int64_t value) { return decode_integer(value, format); });
  return result;
}

}  // namespace

const Array& Call::input(size_t index) const {
  require(has_input(index), "operand {} is missing.", index);
  return inputs[index];
}

std::span<const Operator* const> all_operators() {
  static const std::vector<const Operator*> table = [] {
    std::vector<const Operator*> rows;
    for (const std::span<const Operator> family : {
             ops::attention_operators(),        ops::binary_operators(),      ops::cast_operators(),
             ops::convolution_operators(),      ops::einsum_operators(),      ops::fourier_operators(),
             ops::generator_operators(),        ops::grid_sample_operators(), ops::indexing_operators(),
             ops::linear_attention_operators(), ops::loss_operators(),        ops::matrix_operators(),
             ops::normalization_operators(),    ops::pooling_operators(),     ops::recurrent_operators(),
             ops::reduction_operators(),        ops::resize_operators(),      ops::shape_operators(),
             ops::slicing_operators(),          ops::unary_operators(),       ops::integer_product_operators(),
         }) {
      for (const Operator& row : family) rows.push_back(&row);
    }
    std::ranges::sort(rows, {}, &Operator::name);
    return rows;
  }();
  return table;
}

const Operator* find_operator(std::string_view name) {
  const auto operators = all_operators();
  const auto found = std::ranges::lower_bound(operators, name, {}, &Operator::name);
  return found != operators.end() && (*found)->name == name ? *found : nullptr;
}

const Operator* find_operator(std::string_view name, const Attributes& attributes) {
  const Operator* op = find_operator(name);
  const Operator* variant = op != nullptr && op->variant != nullptr ? op->variant(attributes) : nullptr;
  return variant != nullptr ? variant : op;
}

std::vector<Array> evaluate_node(const Node& node, std::span<const Array> inputs, Context& context) {
  const Operator& op = *node.op;
  std::vector<Array> operands(inputs.begin(), inputs.end());
  if (op.operands != Operands::stored) {
    const Element element = op.operands == Operands::widened ? Element::f64 : context.working();
    for (Array& operand : operands) {
      if (operand && operand.is_float()) operand = operand.as(element);
    }
  }
  std::vector<Array> results = op.eval({node, operands, context});
  results.resize(node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    require(results[i] || node.outputs[i] == kNoValue, "result {} is not supported.", i);
    if (op.role != Role::movement) results[i] = wrapped(results[i]);
  }
  return results;
}

}  // namespace ulpscope
