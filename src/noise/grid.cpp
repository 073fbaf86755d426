#include "noise/grid.h"

namespace ulpscope {
namespace {

// Copies are held in f64, and jitter needs some bits below the grid. An f64 port is therefore held to 2^-44.
constexpr int kFinestFractionBits = 44;
// This limit keeps the square of a step a normal f64 number.
constexpr int kLowestExponent = -400;

}  // namespace

Grid Grid::of(Format format, bool flushes_subnormals) {
  return {std::min(info(format).fraction_bits, kFinestFractionBits),
          std::max(info(format).min_exponent(), kLowestExponent), flushes_subnormals};
}

Grid Grid::of_text(int digits, double step) {
  // The last digit of 1.00...0 is worth 10^(1 - digits).
  const int fraction_bits = std::min(static_cast<int>((digits - 1) * std::log2(10)), kFinestFractionBits);
  return {fraction_bits, step > 0 ? std::ilogb(step) + 1 + fraction_bits : kLowestExponent};
}

Grid coarser(const Grid& a, const Grid& b) {
  const int fraction_bits = std::min(a.fraction_bits, b.fraction_bits);
  const int smallest_step = std::max(a.min_exponent - a.fraction_bits, b.min_exponent - b.fraction_bits);
  return {fraction_bits, smallest_step + fraction_bits, a.flushes_subnormals || b.flushes_subnormals};
}

}  // namespace ulpscope
