#pragma once

// Causes that lie in the port's arithmetic, and not in what it computes.

#include <optional>
#include <string>
#include <vector>

#include "explain/causes/trial.h"
#include "verdict/report.h"

namespace ulpscope {

// Whether results are cut toward zero where they should be rounded. For any stage. That must leave less than
// `rival`, a sum of squared scores.
std::optional<Finding> find_truncating_store(const Trial& trial, double rival);

// Whether the port's values lie on a narrower grid than was declared, and that grid explains their error.
std::optional<Finding> find_narrow_storage(const Trial& trial);

// Whether an emulation of cheaper arithmetic than the declared has the port's errors, as one of the declared has not.
// It must leave about as little as `rival`, a sum of squared scores, or less.
std::optional<Finding> find_lossy_mode(const Trial& trial, double rival);

// Sentences on narrow sums, angles and sample points that would give errors of the port's size. They are no causes.
std::vector<std::string> likenesses_of_size(const Trial& trial, bool doubts_arithmetic);

}  // namespace ulpscope
