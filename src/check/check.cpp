#include "check/check.h"

namespace ulpscope {

Report check(Reference& reference, Port& port, const CheckOptions& options) {
  port.pair_with(reference, options);
  Report report = reference.measure(port, options);
  reference.add_findings(report);
  port.add_doubts(report);
  return report;
}

}  // namespace ulpscope
