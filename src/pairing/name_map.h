#pragma once

// The file of --map and --save-map: lines of "PORT NAME -> REFERENCE NAME". docs/diff.md describes it.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "verdict/report.h"

namespace ulpscope {

// A name, cut at its stars. Each star stands for any text.
using NamePattern = std::vector<std::string>;

struct MapLine {
  int number = 0;
  NamePattern port;
  NamePattern reference;  // Both patterns have the same number of stars.
  // Whether the line has paired anything so far. Weights and stages share one map.
  bool has_paired = false;

  // Returns the reference name that this line gives to a port name, if the line matches it.
  std::optional<std::string> translate(std::string_view port_name) const;
};

using NameMap = std::vector<MapLine>;

NameMap parse_name_map(std::string_view text);

// Returns a map that pairs the report's stages again with no guessing.
std::string name_map_text(const Report& report);

}  // namespace ulpscope
