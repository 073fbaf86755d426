// How a GraphPort is paired and measured as a whole. graph_port.cpp has what it tells about single stages.

#include <fmt/core.h>

#include <algorithm>
#include <variant>

#include "base/text.h"
#include "check/converted/graph_port.h"
#include "check/walk_check.h"

namespace ulpscope {

GraphRun graph_run_of(const Bound<GraphModel>& bound, const Progress& progress, std::string_view task) {
  const auto advanced = [&](double fraction_done) {
    if (progress) progress(fraction_done, task);
  };
  advanced(0);
  return with_context(bound.name, [&] { return GraphRun(*bound.model, bound.inputs, advanced); });
}

GraphPort::GraphPort(const Bound<GraphModel>& reference, const Bound<GraphModel>& port, Trace provenance,
                     const Progress& progress)
    : Port(std::move(provenance)),
      bound_(port),
      reference_(graph_run_of(reference, progress, "running the model")),
      port_(graph_run_of(port, progress, "running the port in f32")) {}

void GraphPort::pair_with(Reference& /*reference*/, const CheckOptions& options) {
  // A tolerance is meant for values that the user knows of, and not for whichever inner ones happen to pair.
  const Rule& rule = options.compare.rule;
  const bool guesses_inner_pairs = std::holds_alternative<InferredRule>(rule) ||
                                   std::holds_alternative<LimitsRule>(rule) || !options.compare.pairing.only.empty();
  run_ = pair_graphs(reference_, port_, bound_.inputs, options.compare.pairing, guesses_inner_pairs, options.progress);
  trace_.entries = run_.trace.entries;
  pairing_ = run_.pairing;
  for (size_t entry = 0; entry < run_.sources.size(); ++entry) {
    if (run_.sources[entry].size() == 1) entry_of_.emplace(run_.sources[entry][0], entry);
  }
}

Report GraphPort::measure_rounding(const Bound<GraphModel>& reference, const CheckOptions& options) {
  segments_ = segments_of(reference_, port_, run_);
  const Precision precision = options.precision.value_or(declared_by_port(reference_.graph(), segments_));
  allows_16_bits_ = !precision.base.storage || info(*precision.base.storage).bits <= 16;
  for (const Segment& segment : segments_) {
    clamped_.push_back(clamped_constants(reference_, port_, segment, kLargestAudited));
  }
  Report report = walk_check(reference, *this, precision, options);
  if (!options.precision) name_formats(precision, report);
  if (options.progress) options.progress(0, "checking constants");
  audit_constants(reference_, port_, named_, suspects(), report);
  weigh_outputs(reference_, port_, run_, report);
  return report;
}

void GraphPort::name_formats(const Precision& declared, Report& report) const {
  const std::string base = precision_text({declared.base});
  std::unordered_map<std::string_view, Format> formats;
  for (size_t entry = 0; entry < segments_.size(); ++entry)
    formats.emplace(trace_.entries[entry].name, segments_[entry].format);
  int wider = 0;
  for (Stage& stage : report.stages) {
    const bool is_wider = !declared.overrides.empty() && info(formats.at(stage.port_name)).bits > 16;
    stage.precision = is_wider ? "f32" : base;
    wider += is_wider ? 1 : 0;
  }
  report.rule = fmt::format("{} rounding{}, as the port declares", base,
                            wider == 0 ? "" : fmt::format(" and f32 in {} stage{}", wider, wider == 1 ? "" : "s"));
}

void GraphPort::add_doubts(Report& report) const {
  for (const size_t entry : run_.moved_outputs) {
    const auto stage = std::ranges::find(report.stages, trace_.entries[entry].name, &Stage::port_name);
    if (stage == report.stages.end() || !passes(stage->verdict())) continue;
    stage->notes.push_back(fmt::format("The port's {} has these values, but at another place among the outputs.",
                                       quote(stage->port_name)));
    stage->doubt(
        Doubt::pairing,
        "Return the outputs in the model's order. If this one is meant, give them the model's names, or pair them "
        "with --map; --save-map writes these pairs.");
  }
}

}  // namespace ulpscope
