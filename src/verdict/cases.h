#pragma once

#include <vector>

#include "verdict/report.h"

namespace ulpscope {

// One report on several cases of one model, in their order. The weights are those of the first.
Report pooled(std::vector<Report> cases);

// Pools cases that the user did not choose. Some are too ill-conditioned to judge, so a stage that is undecided
// in one is left out if it passes in another. A gradient needs no other, since it may be zero but for rounding, as that
// of a bias before a batch norm is.
Report pooled_for_kernel(std::vector<Report> cases, KernelCases kernel, std::optional<Finding> fault);

// The notes of a report, and then those on what its inputs never exercised.
std::vector<std::string> all_notes(const Report& report);

}  // namespace ulpscope
