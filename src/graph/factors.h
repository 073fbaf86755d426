#pragma once

// The roles of the two factors of a product: activation, weight, keys or values. A port may convert each role
// differently.

#include <cstddef>
#include <optional>

#include "graph/graph.h"
#include "numeric/arithmetic.h"

namespace ulpscope {

// Gives the attribute kFactors to the products of each attention, and to those whose weight comes first.
void mark_factors(Graph& graph);

// Returns the arithmetic for one node, or for one step of a composite operator, adjusted for the roles of its factors.
Arithmetic arithmetic_for(const Node& step, Arithmetic arithmetic);

// Returns the format in which the factor `index` enters the product.
Format factor_format(const Node& step, size_t index, Format declared, const Arithmetic& arithmetic);

// Returns the axis of the factor `index` along which the product sums. For a convolution, it is the channel axis.
int summed_axis_of(const Node& step, size_t index, int rank);

// If the second factor is the keys or the values of an attention, returns its axis that runs along one head of one
// token.
std::optional<int> cached_axis(const Node& step, int rank);

// Returns about how many terms each result of a product sums, for factors of these shapes. The first must have at least
// one axis.
int64_t terms_of_product(const Node& node, const Shape& first, const Shape& second);

}  // namespace ulpscope
