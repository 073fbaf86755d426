#pragma once

#include <span>

#include "graph/array.h"
#include "noise/spread.h"

namespace ulpscope {

// A least-squares fit of the port to the line between two candidates for a stage's values, `from` and `to`. Distances
// are in units of sigma.
struct Fit {
  // The port's position along the line: 0 at `from` and 1 at `to`.
  double fraction = 0;
  // The Euclidean distance between the two candidates.
  double distance = 0;
  // The port's sums of z squared: `before` against `from`, and `after` against `to`.
  double before = 0;
  double after = 0;
  int64_t count = 0;

  // Returns the port's sum of z squared against the nearest point of the line.
  double least() const { return before - fraction * fraction * distance * distance; }
};

// A candidate that is not finite where the port is leaves `after` infinite.
Fit fit(const Spread& spread, const Array& port, const Array& from, const Array& to);

// Returns the standard error of Fit::fraction for a correct port, as the RMS of the fractions of the noisy copies.
// Independent errors would give 1 / distance, which is the floor. Rounding errors are correlated, and often give far
// more.
double fraction_error(const Spread& spread, const Array& from, const Array& to);

}  // namespace ulpscope
