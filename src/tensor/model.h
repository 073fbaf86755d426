#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "numeric/format.h"
#include "tensor/tensor.h"

namespace ulpscope {

// One axis of a declared shape.
struct Dimension {
  // Unset if any extent will do.
  std::optional<int64_t> extent;
  // Such as "batch". May be empty.
  std::string name;
};

struct InputInfo {
  std::string name;
  Format format = Format::f32;
  // Unset if even the rank is free.
  std::optional<std::vector<Dimension>> shape;
  // Used when the caller gives none.
  std::optional<Tensor> fallback;
};

}  // namespace ulpscope
