#include "api/check.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "api/check_sides.h"
#include "api/other_settings.h"
#include "api/reproducer.h"
#include "base/containers.h"
#include "base/error.h"
#include "check/check.h"
#include "check/converted/converted_port.h"
#include "check/exact/check_exact.h"
#include "check/infer_precision.h"
#include "check/weights/substitute.h"
#include "import/coreml/package.h"
#include "launch/launch_model.h"
#include "models/cnn/model.h"
#include "pairing/parts.h"
#include "pairing/repeats.h"

namespace ulpscope {
namespace {

// The model's run is then one more dump, and the port's own earlier stages play no part.
Report apply_fixed_rule(const BoundModel& reference, const Trace& port, Pairing pairing,
                        const CompareOptions& options) {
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

// Whether a dump could be the work of Core ML: the model is a package with f16 operations, and where one of those
// computes a stage, the dump has f16 numbers.
bool keeps_to_half_package(const CheckSubject& subject) {
  const auto* package = dynamic_cast<const coreml::Package*>(&subject.model);
  if (package == nullptr) return false;
  const std::vector<bool> is_half = package->half_values();
  return std::ranges::count(is_half, true) > 0 && std::ranges::all_of(subject.pairing.pairs, [&](const Pair& pair) {
           return !is_half[package->value_of(pair.reference)] ||
                  lies_on_grid(subject.port.entries[pair.port], Format::f16);
         });
}

// `converted` is null unless the port is a graph.
Report derive_limits(const BoundModel& reference, const Trace& port, const Pairing& pairing,
                     const ConvertedPort* converted, const CheckRequest& request) {
  const CheckSubject subject{dynamic_cast<const GraphModel&>(*reference.model), reference.inputs.tensors, port,
                             pairing};
  const CheckOptions options{
      .finds_causes = request.finds_causes, .pictures = request.compare.pictures, .progress = request.progress};
  Report report = with_context(reference.name, [&] {
    if (converted != nullptr) return converted->check(request.precision, options);
    if (request.precision) return check_at(subject, *request.precision, options);
    return keeps_to_half_package(subject) ? check_at_declared_types(subject, options)
                                          : check_at_inferred_precision(subject, options);
  });
  append(report.notes, port.notes);
  append(report.files, port.files);
  return report;
}

Report apply_rule(const BoundModel& reference, const Trace& port, const Pairing& pairing,
                  const ConvertedPort* converted, const CheckRequest& request) {
  if (!std::holds_alternative<InferredRule>(request.compare.rule))
    return apply_fixed_rule(reference, port, pairing, request.compare);
  if (!reference.is_launch()) return derive_limits(reference, port, pairing, converted, request);
  require(!request.precision,
          "--precision derives limits from a model's operators, and {} is a launch file. Give it as the PORT, or use "
          "a rule such as --ulp.",
          reference.name);
  CompareOptions bit_for_bit = request.compare;
  bit_for_bit.rule = ExactRule{};
  return apply_fixed_rule(reference, port, pairing, bit_for_bit);
}

void add_inherited_errors(const BoundModel& reference, const Trace& port, const Pairing& pairing, Report& report) {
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

Report judge_pairs(const BoundModel& reference, const Trace& port, const Pairing& pairing,
                   const ConvertedPort* converted, const CheckRequest& request) {
  Report report = apply_rule(reference, port, pairing, converted, request);
  if (report.reanchored && request.measures_inherited_errors) add_inherited_errors(reference, port, pairing, report);
  if (request.reproducer) {
    const CheckSubject subject{reference.graph_model("--reproducer"), reference.inputs.tensors, port, pairing};
    const auto& declared = reference.original ? dynamic_cast<const GraphModel&>(*reference.original) : subject.model;
    report.notes.insert(report.notes.begin(), write_reproducer(subject, declared.graph(), request, report));
  }
  return report;
}

Report judge_graph(const BoundModel& reference, const BoundModel& port, Trace trace, const CheckRequest& request) {
  // A tolerance is meant for values that the user knows of, and not for whichever inner ones happen to pair.
  const auto& [rule, options] = std::tie(request.compare.rule, request.compare.pairing);
  const bool guesses_inner_pairs =
      std::holds_alternative<InferredRule>(rule) || std::holds_alternative<LimitsRule>(rule) || !options.only.empty();
  const ConvertedPort converted(reference.graph_run(), port.graph_run(), options, guesses_inner_pairs);
  trace.entries = converted.trace().entries;
  Report report = judge_pairs(reference, trace, converted.pairing(), &converted, request);
  converted.doubt_order_of_outputs(report);
  return report;
}

Report judge_port(const BoundModel& reference, Port port, const CheckRequest& request) {
  if (port.graph) return judge_graph(reference, *port.graph, std::move(port.trace), request);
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
  return judge_pairs(reference, port.trace, pairing, nullptr, request);
}

// Values that agree on this device prove nothing if another may give others.
void add_doubts(const std::vector<std::string>& doubts, Report& report) {
  report.notes.insert(report.notes.begin(), doubts.begin(), doubts.end());
  if (doubts.empty()) return;
  withhold_pass(report, "another device may give other values", "Do as the first note says.");
}

// Before the check, which may take long.
void prepare_reproducer(const BoundModel& reference, const Port& port, const std::string& folder) {
  std::vector<std::string> files = reference.graph_model("--reproducer").files();
  append(files, reference.inputs.files);
  append(files, port.trace.files);
  require_room_for_reproducer(folder, files);
}

Report load_and_judge(BoundModel& reference, const CheckRequest& request) {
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
  BoundModel reference(request.reference);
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
