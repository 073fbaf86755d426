#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "noise/spread.h"
#include "verdict/evidence.h"

namespace ulpscope {

// The port's errors beside those that the spread expects, as z. Elements that are not finite on both sides, or have no
// finite sigma, are skipped.
SizeTest test_size(const Spread& spread, const Array& port);

// Where a stage's measured error is largest.
struct WorstRow {
  int64_t index = 0;
  // The rows whose own error is above the ceiling.
  int64_t rows_above_ceiling = 0;
};

// Sets the measured error and the shares of the signal. No finite element is excused. `size.ceiling` must be set.
WorstRow measure_error(const Spread& spread, const Array& port, SizeTest& size);

// The gain or offset, of the tensor or of one row or column, that most exceeds what the copies have.
std::optional<CoherentError> find_coherent_error(const Spread& spread, const Array& port);
// The amount of that gain or offset in other values.
double amount_in(const CoherentError& error, const Spread& spread, const Array& values);

}  // namespace ulpscope
