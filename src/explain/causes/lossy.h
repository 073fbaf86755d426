#pragma once

// Causes that lie in the port's arithmetic, and not in what it computes.

#include <optional>

#include "explain/causes/trial.h"
#include "verdict/report.h"

namespace ulpscope {

// Whether results are cut toward zero where they should be rounded. For any stage.
std::optional<Finding> find_truncating_store(const Trial& trial);

// Whether the port's values lie on a narrower grid than was declared, and that grid explains their error.
std::optional<Finding> find_narrow_storage(const Trial& trial);

// Whether cheaper arithmetic than the declared explains a stage that differs. Modes that are tested by the size of the
// error alone are tried only if `may_judge_by_size`, since they would cover any other fault of that size.
std::optional<Finding> find_lossy_mode(const Trial& trial, bool may_judge_by_size);

// Whether positions or angles in 16 bits would give an error of this size and in these places.
std::optional<Finding> find_narrow_angles(const Trial& trial);
// A resampling that computes its sample points in its 16-bit storage format, as PyTorch's grid_sample does on a CPU.
std::optional<Finding> find_narrow_sample_points(const Trial& trial);

}  // namespace ulpscope
