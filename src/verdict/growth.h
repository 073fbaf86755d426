#pragma once

#include "verdict/report.h"

namespace ulpscope {

// For stages that inherit each other's errors. Rounding grows by degrees, and a fault arrives at once: this lists the
// jumps in the report, and traces a gross error that shows no pattern back to the jump that it grew from.
void follow_error_growth(Report& report);

}  // namespace ulpscope
