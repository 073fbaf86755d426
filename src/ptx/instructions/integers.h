#pragma once

#include <algorithm>
#include <cstdint>

#include "ptx/syntax/types.h"

namespace ulpscope::ptx {

// Holds any operand, signed or not, and any sum of them.
using Whole = __int128;

// The value of the low bits of `code`.
constexpr Whole whole(uint64_t code, int bits, bool is_signed) {
  return is_signed ? Whole{sign_extended(code, bits)} : Whole{code & ones(bits)};
}

inline Whole whole(uint64_t code, const Type& type) { return whole(code, type.element_bits(), type.is_signed()); }

constexpr Whole saturated(Whole value, int bits, bool is_signed) {
  const Whole highest = ones(is_signed ? bits - 1 : bits);
  return std::clamp(value, is_signed ? -highest - 1 : 0, highest);
}

}  // namespace ulpscope::ptx
