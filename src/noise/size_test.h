#pragma once

#include <span>

#include "noise/spread.h"
#include "verdict/evidence.h"

namespace ulpscope {

// The port's errors beside those that the spread expects. Elements that are not finite on both sides are skipped.
SizeTest test_size(const Spread& spread, std::span<const double> port);

}  // namespace ulpscope
