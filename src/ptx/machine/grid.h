#pragma once

#include "ptx/machine/kernel_launch.h"

namespace ulpscope::ptx {

// Runs all blocks, and fills `output` even if it throws a KernelFault.
//
// Memory, output and fault are always those of running the blocks one after another in the order of their indices,
// except that a block that waits on memory lets later ones run. To that end blocks run on several threads only until
// one uses a global atomic or volatile access, and only if no byte that one thread writes is touched by another.
// Otherwise memory is put back, and they run again in order. It is also put back if a block writes an allocation that
// was not expected to change, since reads of those are not tracked.
void run_grid(const KernelLaunch& launch, KernelOutput& output);

}  // namespace ulpscope::ptx
