#pragma once

#include <optional>
#include <span>

#include "cli/command.h"

namespace ulpscope::cli {

struct Invocation {
  const Command* command;
  Arguments arguments;
};

// Returns nothing once it has printed the help or the version. A usage error throws Error.
std::optional<Invocation> parse_command_line(std::span<const Command> commands, int argc, const char* const* argv);

}  // namespace ulpscope::cli
