#pragma once

#include <string>

#include "launch/launch.h"

namespace ulpscope {

// The PTX that the nvcc on PATH makes of a pass's source. Throws with the compiler's first error.
std::string compile_to_ptx(const Launch& launch, const Pass& pass);

}  // namespace ulpscope
