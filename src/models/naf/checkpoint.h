#pragma once

#include <string>
#include <vector>

#include "graph/builder.h"
#include "tensor/trace.h"

namespace ulpscope::naf {

class Checkpoint {
 public:
  explicit Checkpoint(const std::string& source);

  // Adds a weight, widened to f32. `key` is what follows "naf.image_encoder.". Throws if it is missing or misshapen.
  ValueId add_weight(GraphBuilder& graph, const std::string& key, const Shape& shape) const;
  // Adds the rotary periods, which must also be finite and positive.
  ValueId add_periods(GraphBuilder& graph) const;

  const std::vector<std::string>& files() const { return trace_.files; }

 private:
  Tensor find(const std::string& key, const Shape& shape) const;

  std::string source_;
  Trace trace_;
  std::string prefix_;
};

}  // namespace ulpscope::naf
