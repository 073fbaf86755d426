#include "check/converted/quantised_port.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>
#include <variant>

#include "base/containers.h"
#include "base/text.h"
#include "check/converted/graph_port.h"
#include "check/converted/quantised_weights.h"
#include "check/converted/quantiser_audit.h"
#include "measure/statistics.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

bool reads_codes(const Node& node) { return node.is("DequantizeLinear") || is_integer_product(node); }

// What is known of a quantised port before it is paired.
struct Quantisation {
  Bound<GraphModel> real;
  GraphRun graph_run;
  AbsorbedClamps clamps;
  std::vector<ActivationQuantiser> quantisers;
  QuantisedWeightFindings weights;
  // The model's outputs with its own weights.
  std::vector<Array> original_outputs;
};

// The smooth twin is paired and judged as any graph is. The real port then adds its own errors.
class QuantisedPort : public GraphPort {
 public:
  QuantisedPort(const Bound<GraphModel>& reference, const Bound<GraphModel>& twin, Trace provenance, Quantisation own,
                const Progress& progress)
      : GraphPort(reference, twin, std::move(provenance), progress), own_(std::move(own)) {}

  void pair_with(Reference& reference, const CheckOptions& options) override {
    CheckOptions marked = options;
    NameMap& map = marked.compare.pairing.map;
    for (size_t i = 0; i < std::min(map.size(), own_.weights.findings.map.size()); ++i) {
      map[i].has_paired |= own_.weights.findings.map[i].has_paired;
    }
    // The twin's weights are stages too, and a line that names one has done its work.
    std::erase_if(map, [](const MapLine& line) { return line.has_paired && line.port.size() == 1; });
    GraphPort::pair_with(reference, marked);
  }

  Report measure_rounding(const Bound<GraphModel>& reference, const CheckOptions& options) override {
    Report report = GraphPort::measure_rounding(reference, options);
    excuse_unplaced_weights(report);
    if (options.progress) options.progress(0, "checking quantisers");
    // After a stage that differs, an output's error is not that of the quantisers.
    if (std::ranges::none_of(report.stages, &Stage::differs)) weigh_quantisers(report);
    if (const size_t count = own_.quantisers.size(); count > 0) {
      report.rule += fmt::format(", and {} quantiser{} of activations", count, count == 1 ? "" : "s");
    }
    return report;
  }

  void add_doubts(Report& report) const override {
    GraphPort::add_doubts(report);
    const size_t given = report.weight_count;
    add_weights_to(report, own_.weights.findings);
    report.weight_count += given;
  }

 private:
  void weigh_quantisers(Report& report) const {
    QuantiserAudit audit;
    if (!own_.quantisers.empty()) {
      audit = audit_quantisers(own_.graph_run, own_.clamps, own_.quantisers, port_graph_run().outputs,
                               worst_error(own_.original_outputs, reference_graph_run().outputs));
    }
    measure_real_outputs(audit, report);
    // A wrong weight drives later values out of their ranges, through no fault of the calibration.
    if (std::ranges::any_of(own_.weights.findings.stages, &Stage::differs)) return;
    for (const QuantiserDefect& defect : audit.defects) record(defect, report);
    append(report.notes, audit.notes);
  }

  Stage* stage_of_entry(size_t entry, Report& report) const {
    const auto stage = std::ranges::find(report.stages, trace_.entries[entry].name, &Stage::port_name);
    return stage == report.stages.end() ? nullptr : &*stage;
  }

  // Where a quantised weight of the port has no partner, the reference keeps its own weight. The stage then has the
  // error of quantising that weight, which nothing bounds.
  void excuse_unplaced_weights(Report& report) const {
    for (size_t entry = 0; entry < segments().size(); ++entry) {
      const std::vector<ValueId>& constants = segments()[entry].port.constants;
      const auto weight =
          std::ranges::find_if(constants, [&](ValueId id) { return own_.weights.unplaced.contains(id); });
      Stage* stage = weight == constants.end() ? nullptr : stage_of_entry(entry, report);
      if (stage == nullptr || !stage->differs() || stage->size() == nullptr) continue;
      if (stage->statistics->non_finite_mismatches > 0 || stage->statistics->relative_rms > policy::kGrossError)
        continue;
      stage->evidence = {.agreement = Agreement::rounding};
      stage->causes.clear();
      stage->patterns.clear();
      stage->notes = {
          fmt::format("The port's quantised weight {} pairs with none of the model's, so its rounding cannot "
                      "be told from a fault.",
                      quote(port_graph_run().graph().values[*weight].name))};
      stage->doubt(Doubt::weight,
                   "Check the port against the very file that was quantised, or pair that weight with --map.");
    }
  }

  // A quantiser belongs to the stage that it rounds, or else to the first that reads it.
  void record(const QuantiserDefect& defect, Report& report) const {
    const GraphRun& twin = port_graph_run();
    const auto is_rounded_by_it = [&](size_t entry) {
      const auto data_stage = twin.data_stage_of[paired_run().sources[entry][0]];
      return data_stage && data_stage == twin.data_stage_of[defect.real];
    };
    Stage* stage = nullptr;
    for (size_t entry = 0; entry < segments().size(); ++entry) {
      const bool reads_it = std::ranges::count(segments()[entry].port.computed, defect.real) != 0;
      if (is_rounded_by_it(entry) || (stage == nullptr && reads_it)) stage = stage_of_entry(entry, report);
      if (is_rounded_by_it(entry)) break;
    }
    if (stage == nullptr) {
      report.notes.push_back(defect.cause.detail);
      report.reservations.push_back({Doubt::quantiser, "a quantiser outside them has a defect", defect.next_step});
      return;
    }
    stage->causes.push_back(defect.cause);
    stage->next_step = defect.next_step;
    if (defect.is_gross) {
      stage->evidence.add(Fault::cause);
    } else {
      stage->evidence.add(Doubt::quantiser);
    }
  }

  void measure_real_outputs(const QuantiserAudit& audit, Report& report) const {
    const GraphModel& model = *own_.real.model;
    std::map<ValueId, Array> real;
    own_.real.run(
        Precision::declared(), [&](size_t stage) { return model.stages()[stage].kind == StageKind::output; },
        [&](size_t stage, const Tensor& value) { real[model.value_of(stage)] = Array::from(value); });
    const GraphRun& reference = reference_graph_run();
    std::pair<double, std::string> farthest;
    for (const Pair& pair : pairing_.pairs) {
      Stage* stage = stage_of_entry(pair.port, report);
      const Array port = joined(paired_run().sources[pair.port], real);
      if (stage == nullptr || !port) continue;
      const auto& outputs = reference.graph().outputs;
      const auto output = std::ranges::find(outputs, reference.model.value_of(pair.reference));
      // An output that only the port has was just found equal to the model's inner value.
      const Array exact = output == outputs.end() ? Array::from(trace_.entries[pair.port].tensor)
                                                  : reference.outputs[output - outputs.begin()];
      if (!own_.quantisers.empty()) record_real_error(exact, port, audit, *stage);
      if (output == outputs.end() || !exact.is_float()) continue;
      const Array& original = own_.original_outputs[output - outputs.begin()];
      if (original.size() != port.size()) continue;
      const double error = measure(original.to_tensor(), port.to_tensor()).relative_rms;
      if (error > farthest.first) farthest = {error, stage->name};
    }
    if (farthest.first == 0) return;
    report.notes.push_back(fmt::format("from end to end, {} is {} RMS off that of the model with its own weights",
                                       quote(farthest.second), percent_text(farthest.first)));
  }

  // Returns nothing unless all the parts are outputs.
  static Array joined(std::span<const ValueId> parts, const std::map<ValueId, Array>& outputs) {
    std::vector<double> values;
    for (const ValueId part : parts) {
      if (!outputs.contains(part)) return {};
      append(values, outputs.at(part).to_tensor().values());
    }
    return Array::of(Format::f64, {std::ssize(values)}, values);
  }

  static void record_real_error(const Array& exact, const Array& port, const QuantiserAudit& audit, Stage& stage) {
    const std::string advice = "Give the activations more bits, or leave the coarsest of them unquantised.";
    if (exact.size() != port.size()) {
      stage.notes.push_back(fmt::format("With its activations rounded, the port gives {} values here.", port.size()));
      return stage.doubt(Doubt::quantiser, advice);
    }
    const Statistics statistics = measure(exact.to_tensor(), port.reshaped(exact.shape()).to_tensor());
    if (statistics.unequal == 0) return;
    stage.statistics = statistics;
    stage.evidence.agreement = Agreement::rounding;
    if (statistics.non_finite_mismatches > 0) return stage.evidence.add(Fault::non_finite);
    if (!exact.is_float()) {
      stage.notes.push_back(fmt::format("The rounding of activations changes {} of its values.", statistics.unequal));
      return stage.doubt(Doubt::open_choice, "Use inputs with clearer margins, or check the scores instead.");
    }
    if (stage.evidence.sizes.empty()) {
      stage.evidence.sizes = {{.rms_z_limit = policy::kRmsLimit, .max_z_limit = policy::kMaxLimit}};
    }
    SizeTest& size = stage.evidence.sizes.front();
    const MeasuredError real = error_between(exact, port);
    size.error = {std::max(size.error.of_size, real.of_size), std::max(size.error.of_row, real.of_row),
                  std::max(size.error.of_signal, real.of_signal)};
    // No fault can hide in this error, since the twin has shown all that is not the quantisers' own. It has also piled
    // up over the whole model, where a stage's ceiling is for one stage. So it need only not be gross.
    size.ceiling = std::max(size.ceiling, policy::kGrossError);
    stage.notes.push_back(
        fmt::format("The error is that of the port as it is: {} of the signal. The test against rounding leaves its "
                    "quantisers out.",
                    percent_text(size.error.of_signal)));
    if (!exceeds_ceiling(size) && !is_too_weak(size)) return;
    stage.notes.push_back(fmt::format("A pass allows {}, and {} in a row, where this has up to {}. {}",
                                      percent_text(size.ceiling), percent_text(policy::kRowCeilings * size.ceiling),
                                      percent_text(size.error.of_row), audit.coarsest));
    stage.next_step = "The port's quantisers lose this much by themselves. " + advice;
  }

  Quantisation own_;
};

}  // namespace

bool adds_quantisers(const Bound<GraphModel>& reference, const Bound<GraphModel>& port, const CheckOptions& options) {
  if (!std::holds_alternative<InferredRule>(options.compare.rule)) return false;
  if (std::ranges::none_of(port.model->graph().nodes, reads_codes)) return false;
  const Graph& model = reference.model->graph();
  const std::vector<bool> is_fixed = fixed_values(model);
  return std::ranges::none_of(model.nodes, [&](const Node& node) {
    const bool takes_codes = node.is("QuantizeLinear") || is_integer_product(node);
    return takes_codes && node.outputs[0] != kNoValue && !is_fixed[node.outputs[0]];
  });
}

std::unique_ptr<Port> quantised_port(Bound<GraphModel>& reference, const Bound<GraphModel>& port, Trace provenance,
                                     const CheckOptions& options) {
  Quantisation own{port, graph_run_of(port, options.progress, "running the port in f32"),
                   find_absorbed_clamps(reference, port)};
  const Bound<GraphModel> given = reference;
  const GraphRun original = graph_run_of(given, options.progress, "running the model");
  own.original_outputs = original.outputs;
  // A model whose weights are quantised has them dequantised too, so that they can pair with the port's.
  if (std::ranges::any_of(original.graph().nodes, reads_codes)) {
    reference.model = std::make_shared<GraphModel>(smooth_twin(original, {}).graph);
  }
  SmoothTwin twin = with_context(port.name, [&] { return smooth_twin(own.graph_run, own.clamps); });
  if (options.progress) options.progress(0, "checking weights");
  own.weights = take_quantised_weights(reference, twin, options.compare.pairing);
  own.quantisers = std::move(twin.quantisers);
  const Bound<GraphModel> smooth{port.name, std::make_shared<GraphModel>(std::move(twin.graph)), port.inputs};
  return std::make_unique<QuantisedPort>(reference, smooth, std::move(provenance), std::move(own), options.progress);
}

}  // namespace ulpscope
