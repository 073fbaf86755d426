#pragma once

// A large node is computed in parts: a product by panels of its weight, an attention by heads and then by queries. The
// parts depend on the shapes alone, so no result depends on how much memory there is.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/array.h"
#include "graph/context.h"
#include "graph/graph.h"

namespace ulpscope {

// Divides one axis of an array into parts. The axis is made of equal units, such as columns or groups of heads.
struct Division {
  // The axis is counted from the end, so that broadcasting does not change it.
  int axis = -1;
  int64_t units = 1;
  // The number of units in each part but the last.
  int64_t step = 1;

  bool operator==(const Division&) const = default;

  int64_t parts() const { return (units + step - 1) / step; }
  Division along(int other) const { return {other, units, step}; }
  Array part_of(const Array& whole, int64_t index) const;
  // Undoes part_of. If `whole` is empty, it is allocated first.
  void insert(const Array& part, int64_t index, Array& whole) const;
};

struct Cut {
  // The division of the node's only result.
  Division division;
  // For each operand, the axis along which it is divided likewise. The entry is 0 if every part reads the whole
  // operand.
  std::vector<int> axes;

  // Returns the node that computes one part.
  Node node_for(const Node& node, int64_t index) const;
};

// Each returns nothing if the node is of another kind, or too small to be worth cutting.
std::optional<Cut> attention_cut(const Node& node, std::span<const Array> operands);
// A panel of a weight has at least `least_width` columns, since each panel takes a pass over the other factor.
std::optional<Cut> product_cut(const Node& node, std::span<const Array> operands, int64_t least_width);

// Returns the cut that keeps an operand in the parts that it already comes in, if each part of the result needs only
// the matching part of that operand.
std::optional<Cut> continued_cut(const Node& node, std::span<const Array> operands, size_t operand,
                                 const Division& division);

Array evaluate_in_parts(const Node& node, std::span<const Array> operands, const Cut& cut, Context& context);

}  // namespace ulpscope
