#pragma once

#include <span>

#include "graph/array.h"
#include "noise/spread.h"

namespace ulpscope {

// How far the port has gone from one candidate for a stage's values toward another. All is in units of sigma.
struct Fit {
  // 0 at the first candidate and 1 at the second, by least squares.
  double share = 0;
  // The length of the way between the two.
  double distance = 0;
  // The port's sum of squared scores against each.
  double before = 0;
  double after = 0;
  int64_t count = 0;

  // Returns the port's sum of squared scores at the best share.
  double least() const { return before - share * share * distance * distance; }
};

// A candidate that is not finite where the port is leaves `after` infinite.
Fit fit(const Spread& spread, const Array& port, const Array& from, const Array& to);

// The standard error of Fit::share for a correct port: the RMS of the copies' own shares. Rounding errors are
// correlated, so this is often far above the 1 / distance that independent elements would give, which is its floor.
double share_error(const Spread& spread, const Array& from, const Array& to);

}  // namespace ulpscope
