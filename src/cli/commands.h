#pragma once

#include <vector>

#include "cli/command.h"

namespace ulpscope::cli {

Command check_command();
Command diff_command();
Command run_command();
Command plan_command();
Command exec_command();
Command inspect_command();
Command convert_command();
Command mma_command();
Command layout_command();
Command bitnet_command();
Command export_command();

// Runs `inspect` where SOURCE names a model, and returns the exit status.
int inspect_model(const Arguments& arguments);

// Returns the commands in the order of the help. Each is defined in the file of its name.
inline std::vector<Command> all_commands() {
  return {check_command(),   diff_command(), run_command(),    plan_command(),   exec_command(),  inspect_command(),
          convert_command(), mma_command(),  layout_command(), bitnet_command(), export_command()};
}

}  // namespace ulpscope::cli
