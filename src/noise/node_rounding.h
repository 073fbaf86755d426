#pragma once

#include <optional>

#include "graph/array.h"
#include "noise/ensemble.h"
#include "noise/grid.h"
#include "noise/operator_noise.h"
#include "noise/value_traits.h"
#include "numeric/arithmetic.h"

namespace ulpscope {

// An Arithmetic as the noise model sees it, for one node or one stored value.
class NodeRounding {
 public:
  NodeRounding(const Arithmetic& arithmetic, const ValueTraits& traits);

  bool is_data() const { return is_data_; }
  bool is_compared() const { return is_compared_; }
  // The format that a value is stored in, if the model declares it as `declared`.
  Format stored_format(Format declared) const { return arithmetic_.stored_format(declared); }
  Grid stored_grid(Format declared) const;
  // The grid that a factor is converted to, if it is not on it already.
  std::optional<Grid> operand_grid(const Array& factor) const;
  // What the node adds to the lineage of a result.
  Lineage lineage(const Node& node, Format declared) const;
  Roundoffs roundoffs(const Node& node, Format declared) const;

 private:
  Arithmetic arithmetic_;
  bool is_data_;
  bool is_compared_;
  Format position_format_;
};

// Whether a port that stores these values in `format` has them exactly.
bool holds_exactly(Format format, const Array& values);

bool are_powers_of_two(const Array& values);

}  // namespace ulpscope
