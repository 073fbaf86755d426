#include "api/check_sides.h"

#include <utility>

#include "base/containers.h"
#include "base/error.h"
#include "io/source.h"
#include "launch/launch_model.h"

namespace ulpscope {
namespace {

Port load_port_model(const BoundModel& reference, const CheckRequest& request) {
  BoundModel model =
      request.port.inputs.empty() ? BoundModel(request.port, request.reference) : BoundModel(request.port);
  Port port{{.ordered = true, .files = model.model->files(), .notes = model.inputs.notes}};
  append(port.trace.files, model.inputs.files);
  if (reference.is_graph() && model.is_graph()) {
    port.graph = std::move(model);
    return port;
  }
  const std::vector<StageInfo>& stages = model.model->stages();
  model.run(
      Precision::declared(), [&](size_t stage) { return stages[stage].is_computed(); },
      [&](size_t stage, const Tensor& value) {
        port.trace.entries.push_back({stages[stage].name, value});
        port.candidates.push_back(candidate_of(stages[stage]));
      });
  port.doubts = doubts_about_run(*model.model);
  return port;
}

}  // namespace

BoundModel::BoundModel(const ModelRequest& request)
    : name(request.model), model(load_model(request.model, request.settings)), inputs(bind_inputs(model, request)) {}

BoundModel::BoundModel(const ModelRequest& port, const ModelRequest& other)
    : name(port.model),
      model(load_model(port.model, port.settings)),
      inputs(bind_inputs(model, {port.model, port.settings, other.inputs, other.named_inputs},
                         "To give the port inputs of its own, use --port-inputs.")) {}

bool BoundModel::is_launch() const { return names_launch(name); }

const GraphModel& BoundModel::graph_model(std::string_view option) const {
  const auto* found = dynamic_cast<const GraphModel*>(model.get());
  require(found != nullptr, "{} needs a model that is a graph of operators, and {} is not.", option, name);
  return *found;
}

WeightFindings BoundModel::take_weights(const Source& source, const PairingOptions& options) {
  Graph graph = graph_model("--weights").graph();
  const Trace weights = source.load();
  WeightFindings findings = with_context("--weights " + source.name,
                                         [&] { return substitute_weights(graph, inputs.tensors, weights, options); });
  append(graph.files, weights.files);
  append(findings.notes, weights.notes);
  original = std::exchange(model, std::make_unique<GraphModel>(std::move(graph)));
  return findings;
}

void BoundModel::run(const Precision& precision, FunctionRef<bool(size_t)> wants,
                     FunctionRef<void(size_t, const Tensor&)> take) const {
  with_context(name, [&] { run_stages(*model, inputs.tensors, precision, wants, take); });
}

Side side_of(const BoundModel& model) {
  Side side{.ordered = true};
  for (const StageInfo& stage : model.model->stages()) side.candidates.push_back(candidate_of(stage));
  side.produce_values = [&model](ValueSink sink) {
    model.run(model.truest_precision(), [](size_t) { return true; }, sink);
  };
  return side;
}

Port load_port(const BoundModel& reference, const CheckRequest& request) {
  if (!request.port_in_memory && names_model(request.port.model)) return load_port_model(reference, request);
  require(request.port.inputs.empty() && request.port.settings.empty(),
          "{} is a dump. --port-inputs and --port-set are for a port that is a model.", request.port.model);
  if (request.port_in_memory) return {*request.port_in_memory};
  if (const ExactModel* exact = reference.exact())
    return {exact->read_dump(request.port.model, reference.inputs.tensors)};
  return {load_source(request.port.model)};
}

}  // namespace ulpscope
