#pragma once

#include <cstddef>
#include <vector>

#include "launch/launch.h"
#include "ptx/program/program.h"

namespace ulpscope::ptx {

// Refuses a pass that a GPU would not launch: for its block, its shared memory or its arguments.
void check_pass(const Pass& pass, const Program& program);

// The slot (addresses.h) of one of the launch's buffers.
constexpr size_t slot_of_buffer(size_t buffer) { return buffer + 1; }

// As KernelLaunch::parameters holds them.
std::vector<std::byte> parameter_bytes(const Launch& launch, const Pass& pass, const Program& program);

}  // namespace ulpscope::ptx
