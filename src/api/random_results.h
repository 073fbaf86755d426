#pragma once

#include <span>

#include "import/onnx/import.h"
#include "pairing/pairing.h"
#include "verdict/report.h"

namespace ulpscope {

// A supplied random result agrees with itself whatever the port did to get it. This withholds the pass where that could
// hide a fault. The references of `pairs` are indices into `stages`.
void doubt_random_results(std::span<const RandomResult> results, std::span<const StageInfo> stages,
                          std::span<const Pair> pairs, Report& report);

}  // namespace ulpscope
