#include "api/check.h"

#include <algorithm>
#include <utility>

#include "api/inputs.h"
#include "api/random_results.h"
#include "api/reproducer.h"
#include "base/containers.h"
#include "base/error.h"
#include "check/check.h"
#include "check/other_settings.h"
#include "import/onnx/model.h"
#include "launch/launch_model.h"

namespace ulpscope {
namespace {

struct LoadedModel {
  Bound<Model> bound;
  // The files that were read, and what was guessed about the inputs.
  Trace provenance{.ordered = true};

  // `model` is the one that the request names.
  LoadedModel(std::shared_ptr<const Model> model, const ModelRequest& request, const BindOptions& options = {}) {
    BoundInputs inputs = bind_inputs(model, request, options);
    provenance.files = model->files();
    append(provenance.files, inputs.files);
    provenance.notes = std::move(inputs.notes);
    bound = {request.model, std::move(model), std::move(inputs.tensors)};
  }

  // This is the one place where a check asks what kind of model it has. From here on, each kind answers for itself.
  template <typename Kind>
  std::optional<Bound<Kind>> as() const {
    auto model = std::dynamic_pointer_cast<const Kind>(bound.model);
    return model ? std::optional(Bound<Kind>{bound.name, std::move(model), bound.inputs}) : std::nullopt;
  }

  std::unique_ptr<ModelReference> as_reference() const {
    if (const auto graph = as<GraphModel>()) return std::make_unique<GraphReference>(*graph);
    if (const auto exact = as<ExactModel>()) return std::make_unique<ExactReference>(*exact);
    return std::make_unique<ModelReference>(bound);
  }

  std::unique_ptr<Port> as_port(ModelReference& reference, const CheckOptions& options) const {
    if (const auto graph = as<GraphModel>()) return reference.graph_as_port(*graph, provenance, options);
    return std::make_unique<DevicePort>(bound, provenance, [&] {
      Runner* const runner = runner_of(*bound.model);
      return runner == nullptr ? DeviceFindings() : DeviceFindings{runner->doubts(), runner->inexact_operators()};
    });
  }
};

// What the first case has loaded, which the later cases use again.
struct CaseCache {
  std::shared_ptr<const Model> model;
  std::shared_ptr<const Model> port;
  std::shared_ptr<ModelReference> with_weights;
  NameMap map;
};

// Reads a dump, or runs a model.
std::unique_ptr<Port> load_port(ModelReference& reference, const CheckRequest& request, std::optional<Trace> dump,
                                CaseCache& kept, bool is_same_port) {
  const ModelRequest& port = request.port;
  if (!request.port_in_memory && names_model(port.model)) {
    if (!kept.port || !is_same_port) kept.port = load_model(port);
    if (!port.inputs.empty()) return LoadedModel(kept.port, port).as_port(reference, request.options);
    return LoadedModel(kept.port, {port.model, port.settings, request.reference.inputs, request.reference.named_inputs},
                       {.advice = "To give the port inputs of its own, use --port-inputs."})
        .as_port(reference, request.options);
  }
  require(port.inputs.empty() && port.settings.empty(),
          "{} is a dump. --port-inputs and --port-set are for a port that is a model.", port.model);
  return std::make_unique<Port>(dump ? std::move(*dump) : reference.read_dump(port.model));
}

ModelRequest with_setting(ModelRequest request, const std::string& setting) {
  const std::string key = setting.substr(0, setting.find('=') + 1);
  std::erase_if(request.settings, [&](const std::string& own) { return own.starts_with(key); });
  request.settings.push_back(setting);
  return request;
}

Report check_case(const CheckRequest& request, CaseCache& kept, bool is_same_port) {
  // A model with random operators needs the dump before it can be bound.
  std::optional<Trace> dump = request.port_in_memory ? std::optional(*request.port_in_memory) : std::nullopt;
  const auto read_dump = [&] {
    if (!dump && !names_model(request.port.model)) dump = load_source(request.port.model);
    return dump.value_or(Trace());
  };
  if (!kept.model) kept.model = load_model(request.reference);
  LoadedModel loaded(kept.model, request.reference, {.read_dump = read_dump});
  std::shared_ptr<ModelReference> reference = kept.with_weights ? kept.with_weights->on_inputs(loaded.bound) : nullptr;
  CheckOptions options = request.options;
  const auto take_weights = [&](ModelReference& taker) {
    Trace weights = request.weights->load();
    drop_plain_numbers(weights);
    taker.take_weights(weights, request.weights->name, options.compare.pairing);
    append(loaded.provenance.files, weights.files);
  };
  if (reference) {
    options.compare.pairing.map = kept.map;
  } else {
    reference = loaded.as_reference();
    if (request.weights) take_weights(*reference);
    kept.with_weights = reference;
    kept.map = options.compare.pairing.map;
  }

  Report report;
  try {
    const std::unique_ptr<Port> port = load_port(*reference, request, std::move(dump), kept, is_same_port);
    if (request.reproducer) {
      // These fail early, since the check may take long.
      reference->graph("--reproducer");
      require_room_for_reproducer(*request.reproducer);
    }
    const Trace dumped = port->trace();
    report = check(*reference, *port, options);
    if (const auto onnx = loaded.as<OnnxModel>())
      doubt_random_results(onnx->model->random_results(), reference->stages(), port->pairing().pairs, report);
    const auto load_with = [&](const std::string& setting) -> std::unique_ptr<Reference> {
      const ModelRequest changed = with_setting(request.reference, setting);
      auto other = LoadedModel(load_model(changed), changed).as_reference();
      if (request.weights) take_weights(*other);
      return other;
    };
    if (!dumped.entries.empty())
      try_other_settings(loaded.bound.model->likely_other_settings(), load_with, dumped, options, report);
    if (request.reproducer) {
      const Bound<GraphModel>& graph = reference->graph("--reproducer");
      const CheckSubject subject{*graph.model, graph.inputs, port->trace(), port->pairing()};
      report.notes.push_back(write_reproducer(subject, loaded.as<GraphModel>()->model->graph(), request, report));
    }
  } catch (const KernelFault& fault) {
    report.fault = Finding{fault.kind(), fault.what()};
    if (names_launch(request.port.model)) report.files = load_model(request.port.model, request.port.settings)->files();
  }
  report.reference = request.reference.model;
  report.port = request.port.model;
  const std::vector<std::string>& guesses = loaded.provenance.notes;
  report.guesses.insert(report.guesses.begin(), guesses.begin(), guesses.end());
  // A port that is a model may have read the inputs in the same way.
  for (const std::string& guess : guesses) std::erase(report.notes, guess);
  append(report.files, loaded.provenance.files);
  return report;
}

}  // namespace

std::vector<Report> check_cases(std::span<const CheckRequest> cases) {
  CaseCache kept;
  std::vector<Report> reports;
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto run = [&] {
      return check_case(cases[i], kept, i > 0 && cases[i].port.model == cases[i - 1].port.model);
    };
    reports.push_back(cases.size() == 1 ? run() : with_context(fmt::format("case {}", i + 1), run));
  }
  return reports;
}

}  // namespace ulpscope
