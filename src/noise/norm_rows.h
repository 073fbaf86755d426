#pragma once

// The statistics that a layer, RMS, group or instance norm takes. Each is over a contiguous run of elements, a row.

#include <cstdint>
#include <span>
#include <vector>

#include "graph/array.h"
#include "graph/lift.h"

namespace ulpscope {

struct Moments {
  double mean = 0;
  double variance = 0;
};

std::vector<Moments> row_moments(std::span<const double> values, int64_t length);

}  // namespace ulpscope
