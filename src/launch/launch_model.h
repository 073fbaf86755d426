#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "launch/runner.h"
#include "tensor/model.h"

namespace ulpscope {

// A launch file as a Model. Its kernels fix every rounding, so it runs under the precision `declared` alone. It hands
// its stages over after the last pass, where a sink that replaces one changes nothing.
std::unique_ptr<Model> load_launch(const std::string& path, std::span<const std::string> settings,
                                   RunnerFactory make_runner);

// Returns the Runner of a launch that has been fitted to its inputs, and null for any other model.
Runner* runner_of(const Model& model);

}  // namespace ulpscope
