#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/toml.h"
#include "launch/launch.h"

namespace ulpscope {

// The extents that the shapes of a launch's inputs leave free, by name.
using FreeExtents = std::map<std::string, int64_t>;

// A launch file with the settings of the command line.
class LaunchFile {
 public:
  // Each setting is KEY=VALUE: one of the file's [sizes], or `unit`, `step_limit`, `waive`, `device` or `capture_mma`.
  LaunchFile(std::string path, std::span<const std::string> settings);

  // Whatever depends on an extent that is not given is as small as it can be, so only a launch for the inputs' real
  // extents is fit to run.
  Launch launch(const FreeExtents& extents = {}) const;

  // The file's [sizes], as KEY=VALUE.
  std::vector<std::string> parameters() const;

 private:
  std::string path_;
  TomlValue document_;
  std::map<std::string, std::string> settings_;
};

}  // namespace ulpscope
