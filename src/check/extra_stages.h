#pragma once

// Adds stages that a dump has and the model's graph lacks. Each function returns the extended model, or null if no
// stage is needed.

#include <memory>

#include "check/bound_model.h"
#include "graph/graph_model.h"
#include "pairing/pairing.h"
#include "pairing/tokens.h"

namespace ulpscope {

// Several modules may return one value, as a dropout and the module before it do. Where the port has unequal tensors
// under their names, each gets a stage of its own, which is a copy of the one before.
std::shared_ptr<const GraphModel> with_stages_for_aliases(const GraphModel& model, const Trace& port);

// Where the port has only the last tokens of a stage, its pair moves to a new stage that is those tokens. The pairing
// then indexes the stages of the model that is returned.
std::shared_ptr<const GraphModel> with_last_tokens(const Bound<GraphModel>& reference, const Tokens& tokens,
                                                   const Trace& port, Pairing& pairing);

}  // namespace ulpscope
