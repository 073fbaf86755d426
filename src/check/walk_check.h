#pragma once

#include "check/port.h"

namespace ulpscope {

// Measures each paired stage against what rounding in `precision` would give, from the port's own earlier stages, and
// explains those that differ. docs/verdict.md has the method.
Report walk_check(const Bound<GraphModel>& reference, Port& port, const Precision& precision,
                  const CheckOptions& options);

}  // namespace ulpscope
