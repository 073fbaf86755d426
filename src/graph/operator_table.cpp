#include <algorithm>

#include "graph/operator.h"
#include "graph/ops/families.h"

namespace ulpscope {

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

}  // namespace ulpscope
