#pragma once

#include <span>

#include "check/recorded/diff.h"
#include "pairing/pairing.h"
#include "tensor/exact_model.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

// Pairs a port's dump with the stages of an exact model, and compares them bit for bit, each stage computed from the
// port's own earlier ones. Captured MMAs are recomputed from their own operands, and looked for among the model's.
// A rule other than the inferred or the exact one is applied to the model's plain run instead. The report is concluded.
//
// The sides' candidates are the model's stages and the port's entries. Their values are supplied here.
Report check_exact(const ExactModel& model, std::span<const Tensor> inputs, const Trace& port, Side model_side,
                   Side port_side, const CompareOptions& options, bool finds_causes);

}  // namespace ulpscope
