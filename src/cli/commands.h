#pragma once

#include <vector>

#include "cli/command.h"

namespace ulpscope::cli {

Command run_command();

// In the order of the help. Each is defined in the file of its name.
inline std::vector<Command> all_commands() { return {run_command()}; }

}  // namespace ulpscope::cli
