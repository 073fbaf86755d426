#pragma once

// The copies of a product with a large weight. Run one by one, they would each jitter and pack all of it, and for a few
// dozen rows that costs more than the arithmetic.
//
// To first order, copy i of x w is the exact result + (x_i - x) w + x (w_i - w). The second term is one product for
// all copies, in f32 whatever the port's precision. The third is drawn once, and divided by its standard deviation.
// Each copy then takes, for each channel, the draws of another channel, with a random sign. That keeps each element's
// variance, and the way in which rows that are alike err alike.

#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "graph/array.h"
#include "graph/graph.h"
#include "noise/grid.h"
#include "noise/random.h"

namespace ulpscope {

// Whether the node is a product whose copies WideProduct can compute, and faster, given its exact operands and result.
// Its copies would otherwise be computed in `working`.
bool is_wide_product(const Node& node, std::span<const Array> operands, const Array& result, Element working);

struct WideProduct {
  const Node& node;
  std::span<const Array> operands;
  const Array& result;
  // What ports round the weight to, unless they hold it exactly.
  std::optional<Grid> weight_grid;
  // operand_copy(index, copy) returns an operand other than the weight, as one copy has it.
  FunctionRef<Array(size_t, int)> operand_copy;
  Seed seed;

  // Each copy's result, before it is rounded.
  std::vector<Array> copies(Element element) const;
};

}  // namespace ulpscope
