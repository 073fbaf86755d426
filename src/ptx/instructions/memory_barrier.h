#pragma once

// What asynchronous copies need of mbarriers.

#include <cstdint>

#include "base/function_ref.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {

// Calls `copy` with the completion of the current phase of the mbarrier at the shared address `barrier`, and then
// counts `bytes` as transferred there.
void copy_in_transaction(Warp& warp, const Instruction& in, int lane, uint64_t barrier, uint32_t bytes,
                         FunctionRef<void(CompletionId)> copy);

}  // namespace ulpscope::ptx
