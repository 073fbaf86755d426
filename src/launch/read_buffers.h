#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/toml.h"
#include "launch/launch.h"
#include "launch/sizes.h"

namespace ulpscope {

// Reads the [buffers] of a launch file. `folder` is what its paths are relative to.
std::vector<LaunchBuffer> read_buffers(const TomlValue& table, const Sizes& sizes, const std::string& folder);

// The index of the buffer that a string names.
size_t buffer_named(const TomlValue& name, std::span<const LaunchBuffer> buffers);

// Parses the name of a format. Its codes must fill whole bytes, since only such formats can describe a kernel's memory.
Format stored_format(const std::string& name, int line);

// The code of a number or an expression. Throws if the format does not come near it.
uint64_t read_code(const TomlValue& value, Format format, const Sizes& sizes);

}  // namespace ulpscope
