#pragma once

#include <vector>

#include "cli/command.h"

namespace ulpscope::cli {

Command diff_command();
Command run_command();
Command inspect_command();
Command convert_command();
Command mma_command();

// In the order of the help. Each is defined in the file of its name.
inline std::vector<Command> all_commands() {
  return {diff_command(), run_command(), inspect_command(), convert_command(), mma_command()};
}

}  // namespace ulpscope::cli
