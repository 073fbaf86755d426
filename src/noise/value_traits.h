#pragma once

#include <span>
#include <vector>

#include "graph/array.h"
#include "graph/graph.h"

namespace ulpscope {

// What a value is for, as far as that changes how a correct port treats it.
struct ValueTraits {
  // The value depends on a floating-point input, on an integer input of samples such as pixels, or on a weight matrix.
  // Positions, masks, sizes and frequencies do not.
  bool is_data = false;
  // The value depends on the contents of some input.
  bool reads_inputs = false;
  // The value is not data, and leads to an angle or to an index. A correct port holds these in f32 at least; if the
  // noise were 16 bits wide, it would swamp the angle, and a port that really has 16-bit angles would pass.
  bool is_position = false;
  // What positions, and the angles behind a folded table, are taken to be held in.
  Format position_format = Format::f32;
  // The value reaches a Softmax by additions, scaling and movement alone, so any very negative value means "masked".
  bool may_be_masked = false;
  // A comparison reads the value, directly or after data movement alone.
  bool is_compared = false;
  // The value is a sum of scores and a bias for each candidate, of which only the ranking is used, as in a router that
  // balances its load. A correct port adds these in f32: in 16 bits, the step of a large bias would decide the ranking.
  bool is_biased_ranking = false;
  // The first value that is computed in the same way from the same values. Such twins round alike.
  ValueId twin = kNoValue;
};

// Returns the traits of each value of the graph. `known` holds the graph's inputs, indexed by ValueId.
std::vector<ValueTraits> value_traits(const Graph& graph, std::span<const Array> known);

}  // namespace ulpscope
