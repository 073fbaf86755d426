#include "check/check.h"

#include <fmt/core.h>

#include "base/text.h"

namespace ulpscope {
namespace {

// A port that lacks its last step has an output that equals an inner value of the reference, and pairs with that.
void doubt_pairs_with_rivals(const Port& port, Report& report) {
  for (const Pair& pair : port.pairing().pairs) {
    if (pair.rival.empty()) continue;
    for (Stage& stage : report.stages) {
      if (stage.port_name != port.trace().entries[pair.port].name || !passes(stage.verdict())) continue;
      stage.notes.push_back(fmt::format(
          "The values pass, but the port's tensor also resembles {}, which has no partner. If it stands for that, the "
          "port lacks a step.",
          quote(pair.rival)));
      stage.doubt(Doubt::pairing, "Say which tensor is meant, with --map or as FILE:NAME.");
    }
  }
}

}  // namespace

Report check(Reference& reference, Port& port, const CheckOptions& options) {
  port.pair_with(reference, options);
  Report report = reference.measure(port, options);
  doubt_pairs_with_rivals(port, report);
  reference.add_findings(report);
  port.add_doubts(report);
  return report;
}

}  // namespace ulpscope
