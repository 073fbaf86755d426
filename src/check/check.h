#pragma once

#include "check/options.h"
#include "check/port.h"
#include "check/reference.h"
#include "verdict/report.h"

namespace ulpscope {

// The way of every `check` and `diff`: pair, then measure and explain. The report holds the evidence, and its verdict
// is what `decide` makes of that.
Report check(Reference& reference, Port& port, const CheckOptions& options);

}  // namespace ulpscope
