#pragma once

// From the source of a CUDA pass to PTX, for the interpreter and for a device alike.

#include <memory>
#include <string>
#include <vector>

#include "launch/launch.h"

namespace ulpscope {

struct PtxSource {
  // What messages call the text: its path, or "softmax.cu (as PTX)".
  std::string name;
  std::string text;
  bool is_transient = false;
};

struct PtxKernel {
  // Shared by the passes that have the same source and flags.
  std::shared_ptr<const PtxSource> source;
  // The name of its .entry, which is mangled unless the kernel is extern "C".
  std::string symbol;
};

// One for each pass. A .cu is compiled with line information, for the architecture of the launch's unit, or for sm_90.
std::vector<PtxKernel> load_ptx_kernels(const Launch& launch);

}  // namespace ulpscope
