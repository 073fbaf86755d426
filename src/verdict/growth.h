#pragma once

#include "verdict/report.h"

namespace ulpscope {

// Applies to a report whose stages inherit each other's errors. Rounding error grows gradually, whereas a fault arrives
// at once. This lists the jumps in the report, and traces a gross error that shows no pattern back to the jump that it
// grew from.
void follow_error_growth(Report& report);

}  // namespace ulpscope
