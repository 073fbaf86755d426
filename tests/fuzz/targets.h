#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ulpscope::fuzz {

struct Target {
  std::string_view name;
  // Where an input is written, below a folder that also has what seeds.py puts beside this target's seeds.
  std::string_view file;
  // Reads the file as a command would, and uses what it read. It may throw an Error or run out of memory, nothing else.
  void (*use)(const std::string& path);
};

std::span<const Target> targets();

}  // namespace ulpscope::fuzz
