#pragma once

#include <span>

#include "check/recorded/diff.h"
#include "pairing/pairing.h"
#include "tensor/exact_model.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

// The sides' candidates are the model's stages and the port's entries. Captured matrices get partners of their own
// names, numbered after the stages, so that --only and --ignore apply to them.
Pairing pair_exact(const ExactModel& model, Side model_side, const Trace& port, Side port_side,
                   const PairingOptions& options);

// Compares the pairs bit for bit, each stage computed from the port's own earlier ones. Captured MMAs are recomputed
// from their own operands, and looked for among the model's. A rule other than the inferred or the exact one is applied
// to the model's plain run instead.
Report check_exact(const ExactModel& model, std::span<const Tensor> inputs, const Trace& port, const Pairing& pairing,
                   const CompareOptions& options, bool finds_causes);

}  // namespace ulpscope
