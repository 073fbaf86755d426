#pragma once

// The 128 bytes that describe a tensor to cp.async.bulk.tensor. NVIDIA keeps their layout opaque, so this one is our
// own.

#include <array>
#include <cstdint>
#include <string>

#include "numeric/format.h"

namespace ulpscope::ptx {

inline constexpr int kMostTensorAxes = 5;

// Axes are listed from the innermost on, and the codes are those that tensormap.replace takes.
struct TensorMap {
  uint64_t address = 0;
  // CUTLASS and Triton clear a bit of this word, to work around a fault of some drivers.
  uint64_t reserved = 0;
  // The strides in bytes, from the second axis on.
  std::array<uint64_t, kMostTensorAxes - 1> strides = {};
  std::array<uint32_t, kMostTensorAxes> extents = {};
  std::array<uint32_t, kMostTensorAxes> box = {};
  std::array<uint32_t, kMostTensorAxes> steps = {};
  uint32_t last_axis = 0;
  uint32_t element_type = 0;
  uint32_t interleave = 0;
  // The swizzle mode is 0 for none, and 1, 2 or 3 for rows of 32, 64 or 128 bytes.
  uint32_t swizzle = 0;
  uint32_t fills_with_nan = 0;

  // format() and row_bytes() are valid only if flaw() is empty.
  Format format() const;
  uint32_t row_bytes() const { return box[0] * bytes_of(format()); }
  bool flushes() const { return element_type == 8 || element_type == 12; }
  // Returns why a driver would refuse the map, as a clause, or an empty string if it is valid.
  std::string flaw() const;
};

static_assert(sizeof(TensorMap) == 128);

// Where a byte of shared memory lies under a swizzle, which exchanges the 16-byte pieces within each row. The pattern
// starts `first_row` runs of 128 bytes past a multiple of 1024.
constexpr uint32_t swizzled(uint32_t address, uint32_t swizzle, uint32_t first_row = 0) {
  return address ^ (((address >> 7) - first_row) & ((1U << swizzle) - 1)) << 4;
}

}  // namespace ulpscope::ptx
