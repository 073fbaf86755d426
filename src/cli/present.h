#pragma once

#include "verdict/report.h"

namespace ulpscope::cli {

// Prints a concluded report, and returns the exit status.
int present(const Report& report, bool json);

}  // namespace ulpscope::cli
