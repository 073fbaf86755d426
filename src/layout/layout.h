#pragma once

// Where each element of a tensor is stored, and as what code. See docs/layouts.md.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "numeric/format.h"

namespace ulpscope {

// What the built-in ternary layouts store besides their codes.
enum class LayoutScale : uint8_t {
  none,
  tail,         // One f32 for the tensor, in 32 bytes after the codes.
  block,        // An f16 after the codes of each 256 values.
  base3_block,  // The block's codes are packed five to a byte.
};

// A layout as its file spells it. IndexMap gives it a meaning for one shape.
struct Layout {
  std::string name;
  std::string summary;

  // The digits of each of the tensor's last axes, most significant first: "tile:* row:16". The size * takes what the
  // others leave. Any axes before these count whole copies of the layout, which are stored one after another.
  std::vector<std::string> axes;
  // The digits in the order of storage, slowest first; "-row" counts down. If there are several entries, they are the
  // axes of the packed tensor. With a single entry, the packed tensor keeps the plain shape as a label.
  std::vector<std::string> order;
  // Strides may be given in place of `order`. Each is the number of elements that one step of a digit moves on. A
  // negative stride counts down.
  std::vector<std::pair<std::string, int64_t>> strides;
  // Swizzles such as "chunk ^= row" are applied in turn before the digits are placed. Bits that the target lacks are
  // dropped.
  std::vector<std::string> swizzles;
  // Whether the tensor is first flattened to a single axis.
  bool flat = false;

  // A code has from 1 to 8 bits, and codes fill bytes from the lowest bit up. With 0, elements move whole, in any
  // format.
  int bits = 0;
  // The code is the value plus this.
  int offset = 0;
  // If not 0, only the codes below this are in use: 3 for ternary weights.
  int levels = 0;
  // Whether codes are in two's complement.
  bool is_signed = false;
  // The format of the packed tensor, if there are `bits`.
  Format word = Format::u8;
  // If set, the layout itself pads a tensor to whole tiles, with this code.
  std::optional<int> padding;
  LayoutScale scale = LayoutScale::none;
};

}  // namespace ulpscope
