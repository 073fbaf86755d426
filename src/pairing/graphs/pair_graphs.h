#pragma once

#include <vector>

#include "base/progress.h"
#include "pairing/graphs/graph_run.h"
#include "pairing/pairing.h"
#include "tensor/trace.h"

namespace ulpscope {

// The stages of a port that is a graph, as a dump that is already paired.
struct PairedRun {
  // Each result is rounded to the type that the port declares.
  Trace trace;
  // Each entry of the trace has its value in the port here. It has several if the reference stacks outputs that the
  // port returns one by one.
  std::vector<std::vector<ValueId>> sources;
  Pairing pairing;
  // The entries that are outputs, were paired by their values alone, and stand in another order than the reference's.
  std::vector<size_t> moved_outputs;
};

// Outputs pair with outputs, and inner values pair as align() finds them. Equal names count only if most names are
// shared and the values contradict none. `inputs` are the port's.
PairedRun pair_graphs(const GraphRun& reference, const GraphRun& port, std::span<const Tensor> inputs,
                      const PairingOptions& options, bool guesses_inner_pairs, const Progress& progress);

}  // namespace ulpscope
