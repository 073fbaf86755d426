#pragma once

// Commands as plain data. Only parser.cpp sees the argument library, which is slow to compile.

#include <string_view>
#include <vector>

#include "api/arguments.h"

namespace ulpscope::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitDiffers = 1;
inline constexpr int kExitError = 2;
inline constexpr int kExitUndecided = 3;

struct Command {
  std::string_view name;
  std::string_view summary;
  // Whole command lines. A command that runs has at least one.
  std::vector<std::string_view> examples;
  // The options besides --json and --threads, which every command has.
  std::vector<Option> options;
  // Returns the exit status. Null for a group of subcommands.
  int (*run)(const Arguments&) = nullptr;
  std::vector<Command> subcommands;
};

}  // namespace ulpscope::cli
