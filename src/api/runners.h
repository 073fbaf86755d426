#pragma once

#include <memory>

#include "launch/runner.h"

namespace ulpscope {

// The runner for a launch's language and device.
std::unique_ptr<Runner> make_runner(const Launch& launch);

}  // namespace ulpscope
