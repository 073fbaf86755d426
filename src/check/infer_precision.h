#pragma once

#include "check/port.h"

namespace ulpscope {

// Runs walk_check for a port whose precision is not stated. The port passes only in the narrowest format that its
// values show. A port that needs a coarser precision to pass is undecided, since a faulty f32 port can look like a
// correct bf16 port.
Report walk_check_inferring_precision(const Bound<GraphModel>& reference, Port& port, const CheckOptions& options);

}  // namespace ulpscope
