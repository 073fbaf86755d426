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

// Runner::doubts for the last run of a launch. None for any other model.
std::vector<std::string> doubts_about_run(const Model& model);

}  // namespace ulpscope
