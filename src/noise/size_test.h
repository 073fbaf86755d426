#pragma once

#include <cstdint>
#include <optional>

#include "noise/spread.h"
#include "verdict/evidence.h"

namespace ulpscope {

// Compares the port's errors with those that the spread expects, as z. An element is skipped if either side or its
// sigma is not finite.
SizeTest test_size(const Spread& spread, const Array& port);

// Where a stage's measured error is largest.
struct WorstRow {
  int64_t index = 0;
  // The number of rows whose own error is above the ceiling.
  int64_t rows_above_ceiling = 0;
};

// Sets the measured and the expected error in `size`, as fractions of the values' size and of the signal. No finite
// element is excused. `size.ceiling` must be set.
WorstRow measure_error(const Spread& spread, const Array& port, SizeTest& size);

// The gain or offset, of the tensor or of one row or column, that most exceeds what the copies have.
std::optional<CoherentError> find_coherent_error(const Spread& spread, const Array& port);
// Fits the same kind of gain or offset as `error`, over the same elements, to other values, and returns its amount.
double amount_in(const CoherentError& error, const Spread& spread, const Array& values);

}  // namespace ulpscope
