#pragma once

// The smooth twin is a quantised graph with its weights dequantised, and its activations neither rounded nor clipped.
// What is left between that and the model is the work of the conversion, which can be judged as sharply as any f32
// port.

#include <optional>
#include <set>
#include <vector>

#include "check/converted/absorbed_clamps.h"
#include "pairing/graphs/graph_run.h"

namespace ulpscope {

struct QuantisedWeight {
  // The twin's constant that holds the dequantised values. It is named after the codes.
  ValueId id = kNoValue;
  // The operands and the attributes of its DequantizeLinear.
  Tensor codes;
  Tensor scale;
  std::optional<Tensor> zero_point;
  Attributes layout;
  // It is false for a factor of an integer product whose scale was not found, and was taken as 1.
  bool has_scale = true;
};

struct ActivationQuantiser {
  // The result of the port's QuantizeLinear.
  ValueId codes = kNoValue;
  // The twin's value in its place.
  ValueId real = kNoValue;
};

struct SmoothTwin {
  // Each value of the port keeps its id. Only the nodes that the outputs need are left.
  Graph graph;
  // Both are in the order of execution.
  std::vector<QuantisedWeight> weights;
  std::vector<ActivationQuantiser> quantisers;
};

// A QuantizeLinear and a DequantizeLinear that disagree on the scale or the zero point leave their gain or offset.
// Codes that are an output of the graph stay rounded.
SmoothTwin smooth_twin(const GraphRun& port, const AbsorbedClamps& clamps);

// Returns the port with all its rounding, but with no end to the range of the quantisers that have these results.
Graph without_clipping(const GraphRun& port, const AbsorbedClamps& clamps, const std::set<ValueId>& unbounded);

}  // namespace ulpscope
