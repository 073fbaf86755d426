#pragma once

// The two sides of a check, loaded.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/check.h"
#include "api/inputs.h"
#include "check/converted/converted_port.h"
#include "check/exact/check_exact.h"
#include "check/weights/substitute.h"

namespace ulpscope {

// A model with its inputs.
struct BoundModel {
  std::string name;
  std::unique_ptr<Model> model;
  BoundInputs inputs;
  // The model as it was loaded, once `model` has the port's weights.
  std::unique_ptr<Model> original;

  explicit BoundModel(const ModelRequest& request);
  // A port that is run on the inputs of another model.
  BoundModel(const ModelRequest& port, const ModelRequest& other);

  // Null for a model that leaves its roundings to a Precision.
  const ExactModel* exact() const { return dynamic_cast<const ExactModel*>(model.get()); }

  // Kernels fix every rounding, so they have no run in f64.
  bool is_launch() const;
  Precision truest_precision() const { return is_launch() ? Precision::declared() : Precision::f64(); }

  bool is_graph() const { return dynamic_cast<const GraphModel*>(model.get()) != nullptr; }
  GraphRun graph_run() const { return {name, dynamic_cast<const GraphModel&>(*model), inputs.tensors}; }
  // Throws, in the name of the option that needs it, if the model is no graph.
  const GraphModel& graph_model(std::string_view option) const;

  WeightFindings take_weights(const Source& source, const PairingOptions& options);

  void run(const Precision& precision, FunctionRef<bool(size_t)> wants,
           FunctionRef<void(size_t, const Tensor&)> take) const;
};

// The result refers to `model`.
Side side_of(const BoundModel& model);

struct Port {
  Trace trace;
  // Of a port that is a model, whose inner values need no partners.
  std::vector<Candidate> candidates;
  // Of a port that is a launch: why its values may depend on the device.
  std::vector<std::string> doubts;
  // Set if both sides are graphs. The trace is then empty until the two have been paired.
  std::optional<BoundModel> graph;
};

// Reads a dump, or runs a model.
Port load_port(const BoundModel& reference, const CheckRequest& request);

}  // namespace ulpscope
