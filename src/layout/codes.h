#pragma once

// Between values, codes that have a byte each, and codes that share bytes. For layouts with `bits`.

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

// The values that have a code.
IntegerRange value_range(const Layout& layout);
// The narrowest integer format for the value of any code.
Format value_format(const Layout& layout);

inline uint8_t code_of(const Layout& layout, int value) { return (value + layout.offset) & ((1 << layout.bits) - 1); }
int value_of(const Layout& layout, uint8_t code);
// What fills padding and gaps: the layout's own choice, or else the code of 0 if there is one.
uint8_t filler_code(const Layout& layout);

// A u8 tensor of codes. Throws, with their count, if any values have none.
Tensor values_to_codes(const Layout& layout, const Tensor& values);
Tensor codes_to_values(const Layout& layout, const Tensor& codes);

// The first code takes the lowest bits. Bytes past the codes are zero.
Bytes join_codes(const Bytes& codes, int bits, int64_t byte_count);
// As many codes as `bytes` holds whole.
Bytes split_codes(const Bytes& bytes, int bits);

}  // namespace ulpscope
