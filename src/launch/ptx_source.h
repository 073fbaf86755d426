#pragma once

// Turns the source of a CUDA pass into PTX, for the interpreter and for a device alike.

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
  // Passes that have the same source and flags share this text.
  std::shared_ptr<const PtxSource> source;
  // The name of its .entry, which is mangled unless the kernel is extern "C".
  std::string symbol;
};

// Returns a kernel for each pass. A .cu is compiled with line information, for the architecture of the launch's unit,
// or for sm_90.
std::vector<PtxKernel> load_ptx_kernels(const Launch& launch);

}  // namespace ulpscope
