#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "graph/array.h"
#include "numeric/format.h"

namespace ulpscope {

// The spacing of the numbers that a port rounds to. It has no largest value: noise never overflows.
struct Grid {
  int fraction_bits = 0;
  // The spacing stops shrinking at this exponent, which is that of the smallest normal number.
  int min_exponent = 0;
  bool flushes_subnormals = false;
  // Whether a value that lies on the grid is left as it is. That holds for an input and for a correctly rounded result,
  // but not for an approximation, nor for a dump that may be a rounded copy.
  bool is_exact_on_grid = false;
  // Whether the values come from a dump that may be a rounded copy, so that equal values may stand for unequal ones.
  bool may_hide_differences = false;

  static Grid of(Format format, bool flushes_subnormals = false);
  // The grid of numbers that were printed with this many significant digits, and to no finer a place than `step`, which
  // may be 0.
  static Grid of_text(int digits, double step);

  // Whether rounding to it dwarfs f32's, so that noisy copies may be held in f32.
  bool is_coarse() const { return fraction_bits <= 10; }
  Element element() const { return is_coarse() ? Element::f32 : Element::f64; }

  // Jitter spans this many steps. One f32 operator of a graph is often several in a port, such as a power by exp and
  // log.
  double width() const { return fraction_bits >= 23 ? 4 : 1; }
  // The largest relative error of one jitter on this grid.
  double roundoff() const { return std::ldexp(width() / 2, -fraction_bits); }
  double min_normal() const { return power_of_two(min_exponent); }

  double step(double value) const {
    const double binade = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & 0x7FF0'0000'0000'0000);
    return std::max(binade, min_normal()) * power_of_two(-fraction_bits);
  }

 private:
  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }
};

// Returns a grid that is at least as coarse as both, at every magnitude.
Grid coarser(const Grid& a, const Grid& b);

}  // namespace ulpscope
