#pragma once

#include <memory>

#include "launch/runner.h"

namespace ulpscope::wgsl {

// Runs WGSL on wgpu-native, on the adapter that the launch's device names. See docs/wgsl.md.
std::unique_ptr<Runner> make_webgpu_runner(const Launch& launch);

}  // namespace ulpscope::wgsl
