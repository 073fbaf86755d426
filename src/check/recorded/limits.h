#pragma once

// The file of --limits and --save-limits. docs/diff.md describes it.

#include <optional>
#include <string>
#include <vector>

#include "verdict/report.h"

namespace ulpscope {

// The limits of one stage. At least one of the two bounds is set.
struct Limit {
  std::string name;  // The reference's name for the stage, or a glob.
  std::optional<double> max_error;
  std::optional<double> relative_rms;
};

using Limits = std::vector<Limit>;

Limits read_limits(const std::string& path);

// Returns a file with twice the errors that the report measured. A stage that differs gets no limit, so that a fault is
// not made the norm.
std::string limits_text(const Report& report);

}  // namespace ulpscope
