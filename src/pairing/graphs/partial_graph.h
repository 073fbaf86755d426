#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/context.h"
#include "pairing/graphs/graph_run.h"

namespace ulpscope {

// The nodes between some known values of a graph and some wanted ones, as a graph of their own. A run of it costs
// nothing for the rest of the whole graph, however deep that is. Unlike a Subgraph, it keeps the guards of branches.
class PartialGraph {
 public:
  // `known` gives the contents of a value of the whole graph, or an empty Array if those must be computed.
  PartialGraph(const GraphRun& whole, std::span<const ValueId> wanted, FunctionRef<Array(ValueId)> known);

  // Constants and attributes may be changed before a run.
  Graph& graph() { return graph_; }
  // Returns the id in this graph of a value of the whole graph, or kNoValue if it is not needed.
  ValueId own_id(ValueId whole_id) const;

  // Shows each wanted value to `observe`, under its id in the whole graph.
  void run(Context& context, FunctionRef<void(ValueId, const Array&)> observe) const;

 private:
  // Its outputs are the wanted values.
  Graph graph_;
  // These two vectors have an entry for each value of `graph_`. The ids are in rising order.
  std::vector<ValueId> whole_ids_;
  std::vector<Array> known_;
};

}  // namespace ulpscope
