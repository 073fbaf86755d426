#pragma once

#include <vector>

#include "verdict/report.h"

namespace ulpscope {

// Joins the reports on several cases of one model, in their order. The stages of the port's weights are taken from the
// first case.
Report pooled(std::vector<Report> cases);

// Pools cases that the user did not choose. Some are too ill-conditioned to judge, so a stage that is undecided in one
// is left out if it passes in another. An undecided gradient is left out if any stage passes, since a gradient may be
// zero except for rounding, as that of a bias before a batch norm is.
Report pooled_for_kernel(std::vector<Report> cases, KernelCases kernel, std::optional<Finding> fault);

// The notes of a report, and then those on what its inputs never exercised.
std::vector<std::string> all_notes(const Report& report);

}  // namespace ulpscope
