#pragma once

#include <memory>
#include <string>

#include "io/source.h"
#include "tensor/trace.h"

namespace ulpscope {

// A SOURCE as it is typed, or tensors that the caller holds in memory.
struct Source {
  // For tensors in memory, what messages call them.
  std::string name;
  std::shared_ptr<const Trace> in_memory;

  bool empty() const { return name.empty(); }
  Trace load() const { return in_memory ? *in_memory : load_source(name); }
};

}  // namespace ulpscope
