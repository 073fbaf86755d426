#pragma once

#include <string_view>
#include <vector>

#include "ptx/simd/lane_kernels.h"

namespace ulpscope::ptx {

// Collects the kernels of one SIMD target.
struct KernelTable {
  LaneKernels kernels;
  // What a T in an opcode stands for.
  std::vector<std::string_view> types;

  // `opcodes` are separated by spaces.
  void add(const char* opcodes, LaneKernel kernel);
  void alias(const char* opcodes, const char* original);
};

}  // namespace ulpscope::ptx
