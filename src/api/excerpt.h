#pragma once

#include <optional>

#include "graph/graph_model.h"
#include "numeric/precision.h"
#include "pairing/pairing.h"
#include "tensor/trace.h"

namespace ulpscope {

// A model, its inputs, and a port's dump whose entries are paired with the model's stages.
struct CheckSubject {
  const GraphModel& model;
  std::span<const Tensor> inputs;
  const Trace& port;
  const Pairing& pairing;
};

// One stage as a model of its own, from the dumped stages and the inputs that it reads.
struct Excerpt {
  // The graph has no branches, and the stage is its only output.
  Graph graph;
  InputInfo output;
  // The port's values, in the types that the model declares.
  Trace inputs;
  // The exact result for those inputs, rounded once.
  Tensor expected;
  // The port's result.
  Tensor actual;
};

// Cuts out the stage of `pair`, which must be a computed stage. `declared` is the subject's graph before any weight was
// replaced, and gives the types. `precision` helps to read a headerless dump. Returns nothing if the stage is in a
// branch that is not taken.
std::optional<Excerpt> cut_out_stage(const CheckSubject& subject, const Graph& declared, const Pair& pair,
                                     const Precision& precision);

}  // namespace ulpscope
