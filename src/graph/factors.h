#pragma once

// What the two factors of a product are to a port, which may convert each in a way of its own.

#include <cstddef>
#include <optional>

#include "graph/graph.h"
#include "numeric/arithmetic.h"

namespace ulpscope {

// Gives the attribute kFactors to the products of each attention, and to those whose weight comes first.
void mark_factors(Graph& graph);

// The arithmetic for one node, or for one step of a composite operator, with what its marks decide filled in.
Arithmetic arithmetic_for(const Node& step, Arithmetic arithmetic);

// The format in which the factor `index` enters the product.
Format factor_format(const Node& step, size_t index, Format declared, const Arithmetic& arithmetic);

// The axis of that factor along which the product sums. For a convolution, it is that of the channels.
int summed_axis_of(const Node& step, size_t index, int rank);

// If the second factor is the keys or the values of an attention: the axis along one head of one token.
std::optional<int> cached_axis(const Node& step, int rank);

// About how many terms each result of a product sums, for factors of these shapes. The first has at least one axis.
int64_t terms_of_product(const Node& node, const Shape& first, const Shape& second);

}  // namespace ulpscope
