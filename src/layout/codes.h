#pragma once

// Conversions between values, codes that have a byte each, and codes that share bytes. They serve the layouts with
// `bits`.

#include <cstdint>
#include <span>
#include <vector>

#include "layout/layout.h"
#include "tensor/tensor.h"

namespace ulpscope {

// Throws if the keys that describe codes contradict each other.
void check_codes(const Layout& layout);

struct IntegerRange {
  int low;
  int high;

  bool holds(double value) const { return value >= low && value <= high && value == static_cast<int>(value); }
};

// Returns the range of the values that have a code.
IntegerRange value_range(const Layout& layout);
// Returns the narrowest integer format that holds the value of any code.
Format value_format(const Layout& layout);

inline uint8_t code_of(const Layout& layout, int value) { return (value + layout.offset) & ((1 << layout.bits) - 1); }
int value_of(const Layout& layout, uint8_t code);
// Returns the code that fills padding and gaps: the layout's own choice, or else the code of 0 if there is one.
uint8_t filler_code(const Layout& layout);

// Returns a u8 tensor of codes. If any values have no code, it throws with their count.
Tensor values_to_codes(const Layout& layout, const Tensor& values);
Tensor codes_to_values(const Layout& layout, const Tensor& codes);

// The first code takes the lowest bits. Bytes past the codes are zero.
Bytes join_codes(const Bytes& codes, int bits, int64_t byte_count);
// Returns each whole code in `bytes` in a byte of its own.
Bytes split_codes(const Bytes& bytes, int bits);

}  // namespace ulpscope
