#pragma once

// The orders in which a port may store a weight of the model.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope {

// A view of the port's tensor whose row-major order is the model's.
struct Arrangement {
  Shape extents;
  std::vector<int64_t> strides;
  // This is a phrase such as "transposed". It is empty if no element moves.
  std::string text;
  // If the two halves of each head's rows are interleaved, this is the number of rows in a head.
  int64_t head_width = 0;

  int64_t port_index(int64_t model_index) const;
};

// Lists the arrangements between two shapes of one size. The one that the shapes themselves suggest comes first.
std::vector<Arrangement> arrangements(const Shape& port, const Shape& model);

// Makes lazy views. Only the view that was read last keeps its decoded values, so a whole model is never held in
// memory.
class Arranger {
 public:
  Arranger();
  Tensor arranged(const Tensor& port, const Arrangement& arrangement, Shape shape) const;

 private:
  struct Slot;
  class View;
  std::shared_ptr<Slot> slot_;
};

}  // namespace ulpscope
