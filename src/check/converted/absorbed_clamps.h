#pragma once

// A quantiser whose range ends where a Relu or a Clip does makes that operator needless, so converters drop it.

#include <map>
#include <string>

#include "check/bound_model.h"
#include "check/converted/quantisers.h"
#include "graph/graph_model.h"

namespace ulpscope {

struct AbsorbedClamp {
  // The clamp's bounds in the model. A zero point may have moved the quantiser's bounds from these by part of a step.
  Interval bounds;
  // What the model calls the clamped value.
  std::string name;
};

// The keys are the results of the port's QuantizeLinear nodes.
using AbsorbedClamps = std::map<ValueId, AbsorbedClamp>;

// A quantiser stands for a clamp of the model if it keeps within the clamp's bounds and is given much the same values.
AbsorbedClamps find_absorbed_clamps(const Bound<GraphModel>& reference, const Bound<GraphModel>& port);

}  // namespace ulpscope
