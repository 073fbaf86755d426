#pragma once

#include <optional>

#include "explain/causes/trial.h"
#include "verdict/report.h"

namespace ulpscope {

// Whether a value leaves the range of the port's format on the way to a stage that differs: one that the model has, or
// one that only a textbook formula for one of its operators has.
std::optional<Finding> find_range_loss(const Trial& trial);
// Tries each formula that loses values in several nodes in one of them at a time.
std::optional<Finding> find_local_range_loss(const Trial& trial);

}  // namespace ulpscope
