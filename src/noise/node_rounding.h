#pragma once

#include <optional>
#include <vector>

#include "graph/array.h"
#include "noise/ensemble.h"
#include "noise/grid.h"
#include "noise/operator_noise.h"
#include "noise/value_traits.h"
#include "numeric/arithmetic.h"

namespace ulpscope {

// A conversion of a factor or a stored value. Each noisy copy makes it with errors of its own.
struct Conversion {
  // A format with no scales is described by `grid`. A scaled format is described by `quantiser`, and by the axis that
  // its rows and blocks run along.
  Grid grid;
  std::optional<Quantiser> quantiser;
  int axis = 0;

  Array of(const Array& values, Seed seed) const;
  Lineage lineage() const;
};

// An Arithmetic as the noise model sees it, for one node or one stored value.
class NodeRounding {
 public:
  NodeRounding(const Arithmetic& arithmetic, const ValueTraits& traits);

  bool is_data() const { return is_data_; }
  bool is_compared() const { return is_compared_; }
  const Arithmetic& arithmetic() const { return arithmetic_; }
  // Returns the rounding of one step of a composite operator.
  NodeRounding for_step(const Node& step) const;
  // The format that a value is stored in, if the model declares it as `declared`. For a scaled format it is f32, and
  // stored_conversion() does the rounding.
  Format stored_format(Format declared) const;
  Grid stored_grid(Format declared) const;
  // The quantiser that a stored value then goes through, if any.
  std::optional<Conversion> stored_conversion(const Array& value) const;
  // Returns the conversions that a factor of a product goes through, in order. There are none if the factor is already
  // on the operands' grid.
  std::vector<Conversion> factor_conversions(const Node& step, size_t index, const Array& factor) const;
  // What the node adds to the lineage of a result.
  Lineage lineage(const Node& node, Format declared) const;
  Roundoffs roundoffs(const Node& node, Format declared) const;

 private:
  std::optional<Conversion> conversion_to(Format format, const Array& values, int axis, RoundingMode mode) const;

  Arithmetic arithmetic_;
  bool is_data_;
  bool is_compared_;
  Format position_format_;
};

// Whether a port that stores these values in `format` has them exactly.
bool holds_exactly(Format format, const Array& values);

bool are_powers_of_two(const Array& values);

}  // namespace ulpscope
