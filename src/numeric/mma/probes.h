#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "numeric/mma/units.h"

namespace ulpscope {

// Dot products on which units disagree. All their inputs and results are finite.
struct Probes {
  int64_t length = 0;
  // `a` and `b` are row-major, with a row of `length` values for each probe. `c` has one accumulator for each.
  std::vector<double> a;
  std::vector<double> b;
  std::vector<double> c;
  // The units that support the formats, grouped so that no probe tells two units of one group apart.
  std::vector<std::vector<const MatrixUnit*>> groups;
};

// The probes are the same every time. There are no groups if no unit has the formats, which must be without scales.
Probes find_probes(const MmaFormats& formats);

// Returns an operand format on which some of the units follow different rules, if there is one.
std::optional<Format> separating_format(std::span<const MatrixUnit* const> units);

}  // namespace ulpscope
