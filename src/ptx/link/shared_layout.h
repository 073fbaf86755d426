#pragma once

// Where ptxas puts a kernel's shared variables, which decides whether a vector access to one is aligned.

#include <cstdint>
#include <map>

#include "ptx/syntax/module.h"

namespace ulpscope::ptx {

struct SharedLayout {
  // Offsets count from the start of the kernel's own shared memory. An .extern variable lies after all the others.
  std::map<const Declaration*, int64_t> offsets;
  int64_t static_bytes = 0;
  int64_t dynamic_offset = 0;
};

// NVIDIA does not document the order. This is the one that ptxas 13.0 is seen to use, and a test compares the two.
SharedLayout lay_out_shared(const Module& module, const Function& entry);

}  // namespace ulpscope::ptx
