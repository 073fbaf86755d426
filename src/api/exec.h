#pragma once

// `ulpscope exec`: a CUDA program on the interpreter.

#include <cstdint>
#include <string>
#include <vector>

#include "api/arguments.h"

namespace ulpscope {

struct ExecResult {
  int status = 0;
  // The launches of all the program's processes count.
  int64_t launches = 0;
  // This counts the calls that returned an error.
  int64_t refusals = 0;
  // The matrix unit of the last launch.
  std::string unit;
};

std::vector<Option> exec_options();

// Throws a KernelFault for a fault in any of the program's processes, and an Error if one could not be run.
ExecResult exec_program(const Arguments& arguments);

}  // namespace ulpscope
