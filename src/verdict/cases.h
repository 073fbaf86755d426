#pragma once

#include <vector>

#include "verdict/report.h"

namespace ulpscope {

// One report on several cases of one model, in their order. The weights are those of the first.
Report pooled(std::vector<Report> cases);

// The notes of a report, and then those on what its inputs never exercised.
std::vector<std::string> all_notes(const Report& report);

}  // namespace ulpscope
