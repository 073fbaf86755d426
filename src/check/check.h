#pragma once

#include "check/options.h"
#include "check/port.h"
#include "check/reference.h"
#include "verdict/report.h"

namespace ulpscope {

// Runs the pipeline of every `check` and `diff`: it pairs the tensors, then measures and explains each pair. The report
// holds the evidence, from which `decide` derives the verdict.
Report check(Reference& reference, Port& port, const CheckOptions& options);

}  // namespace ulpscope
