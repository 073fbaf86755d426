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
  // For each entry, the port's value; or several, if the reference stacks outputs that the port has one by one.
  std::vector<std::vector<ValueId>> sources;
  Pairing pairing;
  // The entries that are outputs, were paired by their values alone, and stand in another order than the reference's.
  std::vector<size_t> moved_outputs;
};

// Outputs pair with outputs, and inner values as align() finds them. Equal names count only if the values bear most of
// them out. `inputs` are the port's.
PairedRun pair_graphs(const GraphRun& reference, const GraphRun& port, std::span<const Tensor> inputs,
                      const PairingOptions& options, bool guesses_inner_pairs, const Progress& progress);

}  // namespace ulpscope
