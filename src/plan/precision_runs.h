#pragma once

#include <span>
#include <vector>

#include "graph/graph_model.h"
#include "numeric/precision.h"

namespace ulpscope {

// Runs one model on one set of inputs in several precisions, and compares each run with the one in f64.
class PrecisionRuns {
 public:
  struct NodeFacts {
    bool computes_floats = false;
    double work = 0;
    // The largest magnitude among the node's finite operands and results. Masks do not count, since any very low score
    // will do for one.
    double largest = 0;
  };

  struct Outcome {
    // The largest relative RMS error of an output.
    double error = 0;
    // The first node that overflows, if any does.
    const Node* overflow = nullptr;
  };

  PrecisionRuns(const GraphModel& model, std::span<const Tensor> inputs);

  const NodeFacts& facts(const Node& node) const { return facts_[&node - graph_.nodes.data()]; }
  Outcome run(const Precision& precision) const;

 private:
  class Recording;

  std::vector<Array> outputs(Context& context) const;

  const Graph& graph_;
  std::vector<Array> inputs_;
  std::vector<bool> is_mask_;
  std::vector<NodeFacts> facts_;
  std::vector<Array> exact_;
};

}  // namespace ulpscope
