#pragma once

// Checks of a layout's own packer, and of someone else's.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "layout/bijection.h"
#include "layout/layout.h"
#include "tensor/tensor.h"

namespace ulpscope {

struct RoundTrip {
  std::string data;  // "zero" or "random"
  int64_t changed = 0;
};

struct LayoutProof {
  Shape shape;  // The shape is padded to whole tiles.
  SlotCounts slots;
  // There are no round trips if slots collide, since nothing can then be packed.
  std::vector<RoundTrip> round_trips;

  bool passed() const;
};

LayoutProof prove_layout(const Layout& layout, const Shape& shape);

// An element that the packed data does not give back.
struct PackingFault {
  Shape at;
  double expected = 0;
  // These are the element's slot and the value in that slot. Neither exists for a dropped element.
  std::optional<int64_t> slot;
  double found = 0;
};

// The elements that share a kind of fault.
struct PackingFaults {
  int64_t count = 0;
  // These are the corners, both included, of the smallest box around the elements.
  Shape low;
  Shape high;
  std::vector<PackingFault> first;
};

struct PackingAudit {
  // Both sizes are in the unit of stored_size().
  int64_t expected_size = 0;
  int64_t found_size = 0;
  PackingFaults dropped;
  // These are the elements whose slots hold another value.
  PackingFaults misplaced;
  // Values that have no code. A packer that does not check them spoils their neighbours too.
  PackingFaults out_of_range;
  // Whether the slots of the misplaced values hold those same values, in another order.
  bool only_moved = false;
  // Only a floating-point tensor, in a layout that stores scales, can have wrong ones.
  int64_t wrong_scales = 0;

  bool passed() const;
};

// Looks for each element of `plain` in `packed`, and keeps the first `most_listed` of each kind of fault.
PackingAudit audit_packing(const Layout& layout, const Tensor& plain, const Tensor& packed, int64_t most_listed);

}  // namespace ulpscope
