#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/toml.h"

namespace ulpscope {

// The named sizes of a launch file. One that comes from an input's shape is unknown until the inputs are.
class Sizes {
 public:
  void define(const std::string& name, std::optional<double> value) { values_[name] = value; }
  bool has(const std::string& name) const { return values_.contains(name); }

  // Each takes a number or an expression, and throws with the line. The result is unset while it is unknown.
  std::optional<double> number(const TomlValue& value) const;
  std::optional<int64_t> integer(const TomlValue& value, int64_t lowest, int64_t highest) const;

 private:
  std::map<std::string, std::optional<double>, std::less<>> values_;
};

}  // namespace ulpscope
