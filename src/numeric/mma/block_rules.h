#pragma once

#include <span>

#include "numeric/mma/units.h"

namespace ulpscope {

inline constexpr int kMaxBlock = 64;
// How many fp4 products the grouped rule sums exactly.
inline constexpr int kFp4Group = 16;

// The two factors of one product, and their block scales.
struct Factors {
  double a = 0;
  double b = 0;
  double scale_a = 1;
  double scale_b = 1;
};

// Does one step of a unit, and returns the next accumulator. `block` is padded with zeros to the datapath's length,
// except for RDNA3.
double apply_block_rule(const Mma& mma, std::span<const Factors> block, double c);

}  // namespace ulpscope
