#pragma once

// What asynchronous copies need of mbarriers.

#include <cstdint>

#include "base/function_ref.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {

// Calls `copy` with what a wait for the current phase of the mbarrier at a shared address completes, and then counts
// `bytes` as transferred there.
void copy_in_transaction(Warp& warp, const Instruction& in, int lane, uint64_t barrier, uint32_t bytes,
                         FunctionRef<void(CompletionId)> copy);

}  // namespace ulpscope::ptx
