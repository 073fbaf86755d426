#pragma once

#include <vector>

#include "numeric/precision.h"
#include "pairing/graphs/graph_run.h"
#include "pairing/graphs/pair_graphs.h"

namespace ulpscope {

// The part of one graph that computes a paired stage from the paired stages before it: a backward slice.
struct GraphSlice {
  // The values that are computed, in the order of execution. The stage itself is among them.
  std::vector<ValueId> computed;
  // The floating-point constants that are read.
  std::vector<ValueId> constants;
  // The inputs and the paired stages that are read.
  std::vector<ValueId> starts;
};

// The slices of both graphs that compute one paired stage.
struct Segment {
  GraphSlice reference;
  GraphSlice port;
  // The coarsest format that the port declares in its slice.
  Format format = Format::f32;
};

// Returns one segment for each entry of the run's trace.
std::vector<Segment> segments_of(const GraphRun& reference, const GraphRun& port, const PairedRun& run);

// Returns the precision that the port declares, in terms of the reference's values. It is the coarsest format, with an
// override for the segments that the port keeps in a wider format.
Precision declared_by_port(const Graph& reference, std::span<const Segment> segments);

}  // namespace ulpscope
