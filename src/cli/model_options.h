#pragma once

#include <vector>

#include "api/model.h"
#include "cli/command.h"

namespace ulpscope::cli {

inline constexpr Option kModelArgument{"MODEL", "", "An .onnx file, or a built-in model as PREFIX:FILE.", true};
inline constexpr Option kSetOption{
    .names = "--set", .value = "KEY=VALUE", .help = "A parameter of a built-in model.", .repeats = true};

// INPUTS and --set, which `run` and `check` share.
inline void add_input_options(std::vector<Option>& options) {
  options.insert(options.end(), {{"--inputs", "SOURCE", "The model's inputs, under their own names."},
                                 {.names = "--input", .value = "NAME=SOURCE", .help = "One input.", .repeats = true},
                                 kSetOption});
}

inline ModelRequest model_request(const Arguments& arguments) {
  return {arguments.text("MODEL"), arguments.all("--set"), arguments.text("--inputs"), arguments.all("--input")};
}

}  // namespace ulpscope::cli
