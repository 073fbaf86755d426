#include "api/check.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "api/inputs.h"
#include "api/other_settings.h"
#include "api/parts.h"
#include "api/repeats.h"
#include "api/reproducer.h"
#include "base/error.h"
#include "check/check.h"
#include "check/exact/check_exact.h"
#include "check/infer_precision.h"
#include "io/source.h"
#include "launch/launch_model.h"
#include "models/cnn/model.h"
#include "weights/substitute.h"

namespace ulpscope {
namespace {

template <typename T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// A model with its inputs.
struct Reference {
  std::string name;
  std::unique_ptr<Model> model;
  BoundInputs inputs;
  // The model as it was loaded, once `model` has the port's weights.
  std::unique_ptr<Model> original;

  explicit Reference(const ModelRequest& request)
      : name(request.model), model(load_model(request.model, request.settings)), inputs(bind_inputs(model, request)) {}

  // Null for a model that leaves its roundings to a Precision.
  const ExactModel* exact() const { return dynamic_cast<const ExactModel*>(model.get()); }

  // Kernels fix every rounding, so they have no run in f64.
  bool is_launch() const { return names_launch(name); }
  Precision truest_precision() const { return is_launch() ? Precision::declared() : Precision::f64(); }

  const GraphModel& graph_model(std::string_view option) const {
    const auto* found = dynamic_cast<const GraphModel*>(model.get());
    require(found != nullptr, "{} needs a model that is a graph of operators, and {} is not.", option, name);
    return *found;
  }

  WeightFindings take_weights(const Source& source, const PairingOptions& options) {
    Graph graph = graph_model("--weights").graph();
    const Trace weights = source.load();
    WeightFindings findings = with_context("--weights " + source.name,
                                           [&] { return substitute_weights(graph, inputs.tensors, weights, options); });
    append(graph.files, weights.files);
    append(findings.notes, weights.notes);
    original = std::exchange(model, std::make_unique<GraphModel>(std::move(graph)));
    return findings;
  }

  void run(const Precision& precision, FunctionRef<bool(size_t)> wants,
           FunctionRef<void(size_t, const Tensor&)> take) const {
    with_context(name, [&] { run_stages(*model, inputs.tensors, precision, wants, take); });
  }
};

Candidate candidate_of(const StageInfo& stage) {
  const bool is_output = stage.kind == StageKind::output;
  return {.name = stage.name, .aliases = stage.aliases, .is_output = is_output, .needs_partner = is_output};
}

Side side_of(const Reference& reference) {
  Side side{.ordered = true};
  for (const StageInfo& stage : reference.model->stages()) side.candidates.push_back(candidate_of(stage));
  side.produce_values = [&reference](ValueSink sink) {
    reference.run(reference.truest_precision(), [](size_t) { return true; }, sink);
  };
  return side;
}

struct Port {
  Trace trace;
  // Of a port that is a model, whose inner values need no partners.
  std::vector<Candidate> candidates;
  // Of a port that is a launch: why its values may depend on the device.
  std::vector<std::string> doubts;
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
  port.doubts = doubts_about_run(*model.model);
  return port;
}

Port load_port(const Reference& reference, const CheckRequest& request) {
  if (!request.port_in_memory && names_model(request.port.model)) return run_port(request);
  require(request.port.inputs.empty() && request.port.settings.empty(),
          "{} is a dump. --port-inputs and --port-set are for a port that is a model.", request.port.model);
  if (request.port_in_memory) return {*request.port_in_memory};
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
      is_bitwise ? Precision::declared() : reference.truest_precision(),
      [&](size_t stage) { return pair_of[stage] != nullptr; },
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

Report apply_rule(const Reference& reference, const Trace& port, const Pairing& pairing, const CheckRequest& request) {
  if (!std::holds_alternative<InferredRule>(request.compare.rule))
    return apply_fixed_rule(reference, port, pairing, request.compare);
  if (!reference.is_launch()) return derive_limits(reference, port, pairing, request);
  require(!request.precision,
          "--precision derives limits from a model's operators, and {} is a launch file. Give it as the PORT, or use "
          "a rule such as --ulp.",
          reference.name);
  CompareOptions bit_for_bit = request.compare;
  bit_for_bit.rule = ExactRule{};
  return apply_fixed_rule(reference, port, pairing, bit_for_bit);
}

void add_inherited_errors(const Reference& reference, const Trace& port, const Pairing& pairing, Report& report) {
  const CompareOptions accept_all{.rule = ToleranceRule{0, std::numeric_limits<double>::max()}};
  // Names may repeat. Equal keys keep the order in which they were added.
  std::multimap<std::string, std::optional<Statistics>> measured;
  for (const Stage& stage : apply_fixed_rule(reference, port, pairing, accept_all).stages) {
    measured.emplace(stage.port_name, stage.statistics);
  }
  for (Stage& stage : report.stages) {
    const auto [first, end] = measured.equal_range(stage.port_name);
    if (first != end) stage.inherited = measured.extract(first).mapped();
  }
}

Report judge_port(const Reference& reference, Port port, const CheckRequest& request) {
  if (port.candidates.empty()) merge_repeated_results(reference.model->stages(), port.trace);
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
  Report report = apply_rule(reference, port.trace, pairing, request);
  if (report.reanchored && request.measures_inherited_errors)
    add_inherited_errors(reference, port.trace, pairing, report);
  if (request.reproducer) {
    const CheckSubject subject{reference.graph_model("--reproducer"), reference.inputs.tensors, port.trace, pairing};
    const auto& declared = reference.original ? dynamic_cast<const GraphModel&>(*reference.original) : subject.model;
    report.notes.insert(report.notes.begin(), write_reproducer(subject, declared.graph(), request, report));
  }
  return report;
}

// Values that agree on this device prove nothing if another may give others.
void add_doubts(const std::vector<std::string>& doubts, Report& report) {
  report.notes.insert(report.notes.begin(), doubts.begin(), doubts.end());
  if (doubts.empty() || !passes(report.verdict)) return;
  report.verdict = Verdict::undecided;
  report.next_step = "Keep those indices inside, with a guard or a clamp.";
}

// Before the check, which may take long.
void prepare_reproducer(const Reference& reference, const Port& port, const std::string& folder) {
  std::vector<std::string> files = reference.graph_model("--reproducer").files();
  append(files, reference.inputs.files);
  append(files, port.trace.files);
  require_room_for_reproducer(folder, files);
}

Report load_and_judge(Reference& reference, const CheckRequest& request) {
  Port port = load_port(reference, request);
  std::optional<WeightFindings> weights;
  if (request.weights) weights = reference.take_weights(*request.weights, request.compare.pairing);
  if (request.reproducer) prepare_reproducer(reference, port, *request.reproducer);
  const std::vector<std::string> doubts = port.doubts;
  const Trace dumped = port.trace;
  Report report = judge_port(reference, std::move(port), request);
  try_other_settings(request, other_feature_settings(*reference.model), dumped, report);
  if (weights) add_weights_to(report, std::move(*weights));
  add_doubts(doubts, report);
  return report;
}

}  // namespace

Report check_port(const CheckRequest& request) {
  Reference reference(request.reference);
  Report report;
  try {
    report = load_and_judge(reference, request);
  } catch (const KernelFault& fault) {
    report.fault = Finding{fault.kind(), fault.what()};
    if (names_launch(request.port.model)) report.files = load_model(request.port.model, request.port.settings)->files();
    conclude(report);
  }
  report.reference = request.reference.model;
  report.port = request.port.model;
  report.guesses.insert(report.guesses.begin(), reference.inputs.notes.begin(), reference.inputs.notes.end());
  // A port that is a model may have read the inputs in the same way.
  for (const std::string& guess : reference.inputs.notes) std::erase(report.notes, guess);
  append(report.files, reference.model->files());
  append(report.files, reference.inputs.files);
  return report;
}

}  // namespace ulpscope
