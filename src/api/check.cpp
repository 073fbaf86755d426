#include "api/check.h"

#include <algorithm>
#include <utility>

#include "api/inputs.h"
#include "api/parts.h"
#include "base/error.h"
#include "check/check.h"
#include "check/exact/check_exact.h"
#include "check/infer_precision.h"
#include "io/source.h"

namespace ulpscope {
namespace {

// A model with its inputs.
struct Reference {
  std::string name;
  std::unique_ptr<Model> model;
  BoundInputs inputs;

  explicit Reference(const ModelRequest& request)
      : name(request.model), model(load_model(request.model, request.settings)), inputs(bind_inputs(model, request)) {}

  // Null for a model that leaves its roundings to a Precision.
  const ExactModel* exact() const { return dynamic_cast<const ExactModel*>(model.get()); }

  void run(const Precision& precision, FunctionRef<bool(size_t)> wants,
           FunctionRef<void(size_t, const Tensor&)> take) const {
    with_context(name, [&] { run_stages(*model, inputs.tensors, precision, wants, take); });
  }
};

template <typename T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

Candidate candidate_of(const StageInfo& stage) {
  const bool is_output = stage.kind == StageKind::output;
  return {.name = stage.name, .aliases = stage.aliases, .is_output = is_output, .needs_partner = is_output};
}

Side side_of(const Reference& reference) {
  Side side{.ordered = true};
  for (const StageInfo& stage : reference.model->stages()) side.candidates.push_back(candidate_of(stage));
  side.produce_values = [&reference](ValueSink sink) {
    reference.run(Precision::f64(), [](size_t) { return true; }, sink);
  };
  return side;
}

struct Port {
  Trace trace;
  // Of a port that is a model, whose inner values need no partners.
  std::vector<Candidate> candidates;
};

Port run_port(const CheckRequest& request) {
  ModelRequest own = request.port;
  if (own.inputs.empty()) own = {own.model, own.settings, request.reference.inputs, request.reference.named_inputs};
  const Reference model(own);
  const std::vector<StageInfo>& stages = model.model->stages();
  Port port{{.ordered = true, .files = model.model->files(), .notes = model.inputs.notes}};
  append(port.trace.files, model.inputs.files);
  model.run(
      Precision::declared(), [&](size_t stage) { return stages[stage].is_computed(); },
      [&](size_t stage, const Tensor& value) {
        port.trace.entries.push_back({stages[stage].name, value});
        port.candidates.push_back(candidate_of(stages[stage]));
      });
  return port;
}

Port load_port(const Reference& reference, const CheckRequest& request) {
  if (names_model(request.port.model)) return run_port(request);
  require(request.port.inputs.empty() && request.port.settings.empty(),
          "{} is a dump. --port-inputs and --port-set are for a port that is a model.", request.port.model);
  if (const ExactModel* exact = reference.exact())
    return {exact->read_dump(request.port.model, reference.inputs.tensors)};
  return {load_source(request.port.model)};
}

// The model's run is then one more dump, and the port's own earlier stages play no part.
Report apply_fixed_rule(const Reference& reference, const Trace& port, Pairing pairing, const CompareOptions& options) {
  // A rule about bits means those of the formats that the model declares.
  const bool is_bitwise =
      std::holds_alternative<ExactRule>(options.rule) || std::holds_alternative<UlpRule>(options.rule);
  const std::vector<StageInfo>& stages = reference.model->stages();
  std::vector<const Pair*> pair_of(stages.size());
  for (const Pair& pair : pairing.pairs) pair_of[pair.reference] = &pair;
  Trace expected{.ordered = true};
  std::vector<Pair> reached;
  reference.run(
      is_bitwise ? Precision::declared() : Precision::f64(), [&](size_t stage) { return pair_of[stage] != nullptr; },
      [&](size_t stage, const Tensor& value) {
        const Pair& pair = *std::exchange(pair_of[stage], nullptr);
        reached.push_back({expected.entries.size(), pair.port, pair.by});
        expected.entries.push_back({stages[stage].name_like(port.entries[pair.port].name), value});
      });
  // What is left lies in branches that were not taken.
  for (const Pair* pair : pair_of) {
    if (pair != nullptr) pairing.unpaired.port.push_back(port.entries[pair->port].name);
  }
  pairing.pairs = std::move(reached);
  return diff_traces(expected, port, pairing, options);
}

Report derive_limits(const Reference& reference, const Trace& port, const Pairing& pairing,
                     const CheckRequest& request) {
  const CheckSubject subject{dynamic_cast<const GraphModel&>(*reference.model), reference.inputs.tensors, port,
                             pairing};
  const CheckOptions options{
      .finds_causes = request.finds_causes, .pictures = request.compare.pictures, .progress = request.progress};
  Report report = with_context(reference.name, [&] {
    return request.precision ? check_at(subject, *request.precision, options)
                             : check_at_inferred_precision(subject, options);
  });
  append(report.notes, port.notes);
  append(report.files, port.files);
  return report;
}

Report judge_port(const Reference& reference, Port port, const CheckRequest& request) {
  Side port_side = side_of(port.trace);
  if (!port.candidates.empty()) port_side.candidates = port.candidates;
  if (const ExactModel* exact = reference.exact()) {
    return with_context(reference.name, [&] {
      require_declared(request.precision.value_or(Precision::declared()));
      return check_exact(*exact, reference.inputs.tensors, port.trace, side_of(reference), port_side, request.compare,
                         request.finds_causes);
    });
  }
  Pairing pairing = pair_up(side_of(reference), port_side, request.compare.pairing);
  pair_parts(reference.model->stages(), port.trace, pairing);
  return std::holds_alternative<InferredRule>(request.compare.rule)
             ? derive_limits(reference, port.trace, pairing, request)
             : apply_fixed_rule(reference, port.trace, pairing, request.compare);
}

}  // namespace

Report check_port(const CheckRequest& request) {
  const Reference reference(request.reference);
  Report report = judge_port(reference, load_port(reference, request), request);
  report.reference = request.reference.model;
  report.port = request.port.model;
  report.guesses.insert(report.guesses.begin(), reference.inputs.notes.begin(), reference.inputs.notes.end());
  append(report.files, reference.model->files());
  append(report.files, reference.inputs.files);
  return report;
}

}  // namespace ulpscope
