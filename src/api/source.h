#pragma once

#include <memory>
#include <string>

#include "io/source.h"
#include "tensor/trace.h"

namespace ulpscope {

struct Graph;

// A SOURCE or a MODEL as it is typed, or else tensors or a graph that the caller holds in memory.
struct Source {
  // The text as it was typed, or what messages call a source that is in memory.
  std::string name;
  std::shared_ptr<const Trace> in_memory;
  std::shared_ptr<const Graph> graph;

  bool empty() const { return name.empty(); }
  Trace load() const { return in_memory ? *in_memory : load_source(name); }
};

}  // namespace ulpscope
