#pragma once

#include "check/bound_model.h"
#include "check/port.h"

namespace ulpscope {

// For each output that holds a language model's logits, adds the port's KL divergence from the model and the fraction
// of tokens at which they agree on the top one, beside those of an emulation of the precision. All three are computed
// from the inputs, with no re-anchoring. `ported` is the model with the port's own weights.
void add_logit_figures(const Bound<GraphModel>& model, const Bound<GraphModel>& ported, const Port& port,
                       const Precision& precision, Report& report);

}  // namespace ulpscope
