#pragma once

// One side may hold as one tensor what the other has as several: a joint QKV matrix, or a stack of experts.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "tensor/trace.h"

namespace ulpscope {

struct WeightCut {
  // The tensor is taken in this shape, and cut along `axis` into pieces of these lengths.
  Shape shape;
  int axis = 0;
  std::vector<int64_t> lengths;

  // Returns the pieces, each named by its range, as in "qkv.weight[0:512]".
  std::vector<NamedTensor> pieces_of(const NamedTensor& whole) const;
};

// Cuts `whole` into pieces that resemble some of the `parts`, and removes those parts from the list. A rest that
// resembles none of them becomes the last piece. The cut has no lengths if not even a first piece is found.
WeightCut cut_to_fit(const Tensor& whole, std::vector<Tensor>& parts,
                     FunctionRef<bool(const Tensor& piece, const Tensor& part)> are_alike);

}  // namespace ulpscope
