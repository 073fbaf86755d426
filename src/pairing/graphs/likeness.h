#pragma once

// How far apart two values of different graphs are.

#include <cstdint>
#include <vector>

#include "graph/array.h"

namespace ulpscope {

// An array's values at a few places that depend on its size alone.
struct Specimen {
  Specimen() = default;
  explicit Specimen(const Array& array);

  int64_t size = 0;
  std::vector<float> values;
  // Their mean magnitude, without masks.
  float scale = 0;
  // Too few or too uniform for a likeness to mean anything.
  bool is_featureless = true;
};

// The RMS of each element's difference over its own magnitude, or over the mean magnitude where that is larger, so that
// a few huge channels do not decide it. It is about the relative error if that is small, and about 1 between strangers.
// Masks equal each other, as do NaNs. Infinite if the sizes differ.
double gap_between(const Specimen& a, const Specimen& b);
double gap_between(const Array& a, const Array& b);
// The same measure, of the element where it is largest.
double widest_gap(const Array& a, const Array& b);

}  // namespace ulpscope
