#pragma once

#include <vector>

#include "numeric/precision.h"
#include "pairing/graphs/graph_run.h"
#include "pairing/graphs/pair_graphs.h"

namespace ulpscope {

// What one graph does on the way to a paired stage, from the paired stages before it.
struct Way {
  // In the order of execution, with the stage itself.
  std::vector<ValueId> computed;
  // The floating-point ones.
  std::vector<ValueId> constants;
  // Inputs, and paired stages.
  std::vector<ValueId> starts;
};

struct Segment {
  Way reference;
  Way port;
  // The coarsest that the port declares on its way.
  Format format = Format::f32;
};

// One for each entry of the run's trace.
std::vector<Segment> segments_of(const GraphRun& reference, const GraphRun& port, const PairedRun& run);

// What the port declares, in terms of the reference's values: the coarsest format, except on the ways that it keeps in
// a wider one.
Precision declared_by_port(const Graph& reference, std::span<const Segment> segments);

}  // namespace ulpscope
