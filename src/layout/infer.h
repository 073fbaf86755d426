#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "layout/layout.h"
#include "tensor/tensor.h"

namespace ulpscope {

struct PackingExample {
  Tensor plain;
  Tensor packed;
};

struct InferredLayout {
  Layout layout;
  // Whether the examples fit another layout too.
  bool ambiguous = false;
  // The number of bytes after the last slot, which may hold a scale.
  int64_t extra_bytes = 0;
};

// Recovers the order, the width of the codes and their offset, with no knowledge of the built-in layouts. All examples
// have the same shapes. Gaps are found only if the examples tell every element from every other, as probes do.
std::optional<InferredLayout> infer_layout(std::span<const PackingExample> examples);

// Returns tensors of `low` and `low + 1` that spell out the index of each element in binary. The last tensor is the
// complement of the first, so that no element is the same in all of them, as a gap would be.
std::vector<Tensor> layout_probes(const Shape& shape, int low, Format format);

}  // namespace ulpscope
