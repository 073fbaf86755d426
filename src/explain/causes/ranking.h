#pragma once

// Ranks hypotheses without running any of them to the stage.
//
// To first order, a change d of one value changes the stage by J d, where J is the Jacobian of the stage with respect
// to that value. The component of J d along the port's error e is (J' e) . d, and one backward pass gives J' e at every
// value. The rest of its length comes from passes of random vectors r, since the mean of ((J' r) . d)^2 is |J d|^2
// (Hutchinson, 1989). Each variant then costs only its own few nodes, and a change at several places costs nothing
// more.

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "explain/causes/hypothesis.h"

namespace ulpscope {

// Returns a priority for each hypothesis, which estimates how well its effect correlates with the port's difference
// from `base`. A hypothesis whose node the backward pass does not reach gets a middling priority. `progress` is told
// the fraction that is done.
std::vector<double> priorities_of(const Trial& trial, const Array& base, std::span<const Hypothesis> hypotheses,
                                  FunctionRef<void(double)> progress);

}  // namespace ulpscope
