#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "launch/launch.h"
#include "ptx/program/program.h"

namespace ulpscope::ptx {

// Refuses a pass that a GPU would not launch: for its block, its shared memory or its arguments.
void check_pass(const Pass& pass, const Program& program);

// A variable in constant or global memory that a pass copies a buffer to.
struct SymbolCopy {
  Space space;
  size_t slot;
  size_t buffer;
};

// Refuses a name that the kernel does not use, and a buffer that is too large.
std::vector<SymbolCopy> symbol_copies(const Launch& launch, const Pass& pass, const Program& program);

// The constant variables that the kernel reads as zeros, since neither the source nor the pass gives them values.
std::vector<std::string> unset_constants(const Program& program, std::span<const SymbolCopy> copies);

// The slot (addresses.h) of one of the launch's buffers.
constexpr size_t slot_of_buffer(size_t buffer) { return buffer + 1; }

// As KernelLaunch::parameters holds them.
std::vector<std::byte> parameter_bytes(const Launch& launch, const Pass& pass, const Program& program);

}  // namespace ulpscope::ptx
