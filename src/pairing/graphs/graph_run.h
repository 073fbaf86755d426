#pragma once

// One run of a graph with no rounding, boiled down to the values that another graph might have too.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph_model.h"
#include "pairing/graphs/likeness.h"

namespace ulpscope {

// A floating-point stage that depends on the inputs, and is more than a copy of an earlier one.
struct DataStage {
  ValueId id = kNoValue;
  // This is the value that later operations are given: `id` itself, or else the narrowest cast of it.
  ValueId stored = kNoValue;
  const Node* writer = nullptr;
  Fingerprint fingerprint;
  // Whether its elements are only those of its parents, moved about.
  bool only_moves = false;
  // Indices of the nearest data stages that it reads, and that read it.
  std::vector<size_t> parents;
  std::vector<size_t> children;
};

struct GraphRun {
  // An infinite constant counts as the largest f32 number, so that the NaNs it makes do not hide all later values.
  // `progress` gets the fraction of the nodes that have run.
  GraphRun(const GraphModel& given, std::span<const Tensor> inputs, FunctionRef<void(double)> progress);

  const Graph& graph() const { return model.graph(); }

  const GraphModel& model;
  // In the order of execution.
  std::vector<DataStage> data_stages;
  // The outputs are in the graph's order.
  std::vector<Array> outputs;
  // The coarsest format of 16 bits or more that any value has.
  Format narrowest = Format::f64;

  // Each of the following vectors has an entry for every value of the graph.
  std::vector<const Node*> writer_of;
  // The format is unset if the value was not computed.
  std::vector<std::optional<Format>> format_of;
  std::vector<Shape> shape_of;
  // This is the data stage that the value is, or is a copy of.
  std::vector<std::optional<size_t>> data_stage_of;
  // The inputs, the shapes and conditions that were computed, and the stand-ins for infinite constants. With these, a
  // part of the graph can run by itself.
  std::vector<Array> givens;
};

// Returns the format with fewer fraction bits. Integers and 8-bit floats are part of a model, and never win.
Format coarser_format(Format current, Format other);

}  // namespace ulpscope
