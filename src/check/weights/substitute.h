#pragma once

// --weights SOURCE. See docs/weights.md.

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "pairing/pairing.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

// What is to be said about the port's weights.
struct WeightFindings {
  // One for each weight that was judged, in the order in which the model uses them.
  std::vector<Stage> stages;
  std::vector<std::string> unpaired;
  std::vector<std::string> guesses;
  std::vector<std::string> notes;
  // The user's, with the lines that paired a weight marked so.
  NameMap map;
};

// Puts the port's weights in the place of the model's, which are the constants of `graph` and those of its `inputs`
// that have a fallback, and judges each. Throws if none pairs.
WeightFindings substitute_weights(Graph& graph, std::span<Tensor> inputs, const Trace& port,
                                  const PairingOptions& options);

// Puts the weights before the other stages of a report.
void add_weights_to(Report& report, WeightFindings findings);

}  // namespace ulpscope
