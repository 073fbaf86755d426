#pragma once

#include <string>
#include <vector>

#include "measure/printed.h"
#include "tensor/trace.h"

namespace ulpscope {

// A pair, ready to be compared element by element.
struct Reconciled {
  Tensor reference;
  // The port's tensor has the reference's shape, unless the shapes are incompatible. The stage then differs, and
  // examine() says how.
  Tensor port;
  // What was assumed, without the tensors' names: "the port's shape [8, 4] is read in ggml's order, as [4, 8]".
  std::vector<std::string> guesses;
  Printing reference_printing;
  Printing port_printing;

  bool shapes_agree() const { return reference.shape() == port.shape(); }
};

// Gives a headerless tensor the shape of the other side, and accepts shapes that lay the same elements out in the same
// order: with axes of size 1, with adjacent axes merged, or, if the port's is from a file, reversed as ggml writes
// them. No element is ever moved. Numbers from text go back onto the grid that they were printed from. Throws if a
// headerless file fits no format, or several.
Reconciled reconcile(const NamedTensor& reference, const NamedTensor& port);

// Returns the entry's tensor. For a headerless entry, it returns the bytes as one vector for each plausible format.
std::vector<Tensor> possible_readings(const NamedTensor& entry);

}  // namespace ulpscope
