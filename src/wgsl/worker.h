#pragma once

#include <memory>

#include "launch/runner.h"

namespace ulpscope::wgsl {

// The runner that `make` builds, in a forked process. wgpu-native aborts on a lost device and on some misuse, shader
// compilers crash, and drivers print to standard error; none of that may reach a program that embeds us. A crash
// becomes an Error, and a shader that never ends can be interrupted.
std::unique_ptr<Runner> run_in_worker(const Launch& launch, RunnerFactory make);

}  // namespace ulpscope::wgsl
