#pragma once

// The subcommands of `layout` that have files of their own, and what they share.

#include <optional>

#include "cli/command.h"
#include "tensor/shape.h"

namespace ulpscope::cli {

int run_layout_show(const Arguments& arguments);
int run_layout_verify(const Arguments& arguments);
int run_layout_infer(const Arguments& arguments);

// Returns the value of --shape.
std::optional<Shape> shape_option(const Arguments& arguments);

}  // namespace ulpscope::cli
