#pragma once

// The fast twins of the commonest instructions. They are compiled for each SIMD target, and chosen at run time.

#include <map>
#include <string>

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {

// The kernels, keyed by opcode. Each gives the same bits as its row's `compute`.
using LaneKernels = std::map<std::string, LaneKernel, std::less<>>;
const LaneKernels& lane_kernels();

}  // namespace ulpscope::ptx
