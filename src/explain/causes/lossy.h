#pragma once

// Causes that lie in the port's arithmetic, and not in what it computes.

#include <optional>
#include <string>
#include <vector>

#include "explain/causes/trial.h"
#include "verdict/report.h"

namespace ulpscope {

// Tests whether results are cut toward zero where they should be rounded. The stage may have passed the size test. To
// be named, truncation must leave a sum of z squared below `rival`.
std::optional<Finding> find_truncating_store(const Trial& trial, double rival);

// Whether the port's values lie on a narrower grid than was declared, and that grid explains their error.
std::optional<Finding> find_narrow_storage(const Trial& trial);

// Tests whether an emulation of cheaper arithmetic has the port's errors, where one of the declared arithmetic does
// not. To be named, the mode must leave a sum of z squared that is below `rival` or close to it.
std::optional<Finding> find_lossy_mode(const Trial& trial, double rival);

// Returns notes on narrow sums, angles and sample points that would give errors of the port's size. They do not
// reproduce the errors, so they are not reported as causes.
std::vector<std::string> notes_on_error_size(const Trial& trial, bool doubts_arithmetic);

}  // namespace ulpscope
