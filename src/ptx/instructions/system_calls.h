#pragma once

// The functions that a driver provides: those behind printf and assert.

#include <span>
#include <string_view>

#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

struct SystemCall {
  std::string_view name;
  std::span<const int> argument_bytes;
  // Its sources are the arguments, and it has a result of 32 bits.
  Handler execute;
};

// Returns null if no system call has that name.
const SystemCall* find_system_call(std::string_view name);

}  // namespace ulpscope::ptx
