#include "check/converted/converted_port.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "check/converted/audit.h"
#include "check/converted/port_causes.h"
#include "check/converted/segment.h"

namespace ulpscope {
namespace {

Survey survey_of(const GraphRun& run) {
  return with_context(run.name, [&] { return Survey(run.model, run.inputs); });
}

void name_formats(const PairedRun& run, std::span<const Segment> segments, const Precision& declared, Report& report) {
  const std::string base = precision_text({declared.base});
  int wider = 0;
  for (Stage& stage : report.stages) {
    const Format format = segments[run.trace.find(stage.port_name) - run.trace.entries.data()].format;
    const bool is_wider = !declared.overrides.empty() && info(format).bits > 16;
    stage.precision = is_wider ? "f32" : base;
    wider += is_wider ? 1 : 0;
  }
  report.rule = fmt::format("{} rounding{}, as the port declares", base,
                            wider == 0 ? "" : fmt::format(" and f32 in {} stage{}", wider, wider == 1 ? "" : "s"));
}

}  // namespace

ConvertedPort::ConvertedPort(const GraphRun& reference, const GraphRun& port, const PairingOptions& options,
                             bool guesses_inner_pairs)
    : inputs_(reference.inputs),
      reference_(survey_of(reference)),
      port_(survey_of(port)),
      run_(pair_graphs(reference_, port_, port.inputs, options, guesses_inner_pairs)) {}

Report ConvertedPort::check(const std::optional<Precision>& precision, CheckOptions options) const {
  const std::vector<Segment> segments = segments_of(reference_, port_, run_);
  const Precision declared = declared_by_port(reference_.graph(), segments);
  PortCauses causes(reference_, port_, run_, segments, precision.value_or(declared));
  options.insight = &causes;
  Report report =
      check_at({reference_.model, inputs_, run_.trace, run_.pairing}, precision.value_or(declared), options);
  if (!precision) name_formats(run_, segments, declared, report);
  audit_constants(reference_, port_, causes.named(), causes.suspects(), report);
  conclude(report);
  weigh_outputs(reference_, port_, run_, report);
  return report;
}

void ConvertedPort::doubt_order_of_outputs(Report& report) const {
  const std::string next_step =
      "Return the outputs in the model's order. If this one is meant, give them the model's names, or pair them with "
      "--map; --save-map writes these pairs.";
  for (const size_t entry : run_.moved_outputs) {
    const auto stage = std::ranges::find(report.stages, run_.trace.entries[entry].name, &Stage::port_name);
    if (stage == report.stages.end() || !passes(stage->verdict)) continue;
    stage->verdict = Verdict::undecided;
    stage->notes.push_back(fmt::format("The port's {} has these values, but at another place among the outputs.",
                                       quote(stage->port_name)));
    stage->next_step = next_step;
    withhold_pass(report, "the port has its outputs in another order", next_step);
  }
}

}  // namespace ulpscope
