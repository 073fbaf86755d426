#pragma once

#include <string>
#include <vector>

#include "measure/printed.h"
#include "tensor/trace.h"

namespace ulpscope {

// A pair, ready to be compared element by element.
struct Reconciled {
  Tensor reference;
  // In the reference's shape, unless the shapes clash. The stage then differs, and examine() says how.
  Tensor port;
  // What was assumed, without the tensors' names: "the port's shape [8, 4] is read in ggml's order, as [4, 8]".
  std::vector<std::string> guesses;
  Printing reference_printing;
  Printing port_printing;

  bool shapes_agree() const { return reference.shape() == port.shape(); }
};

// Lends a headerless side the other's shape, and accepts shapes that lay the same elements out in the same order: with
// axes of size 1, with adjacent axes merged, or, if the port's is from a file, reversed as ggml writes them. No
// element is ever moved. Numbers from text go back onto the grid that they were printed from. Throws if a headerless
// file fits no format, or several.
Reconciled reconcile(const NamedTensor& reference, const NamedTensor& port);

// The entry's tensor; or, for a headerless one, its bytes as a vector of each format that they may well hold.
std::vector<Tensor> possible_readings(const NamedTensor& entry);

}  // namespace ulpscope
