#pragma once

// Layouts as TOML files.

#include <string>

#include "layout/layout.h"

namespace ulpscope {

// The layout is named after the file.
Layout read_layout(const std::string& path);

// What read_layout reads back.
std::string layout_toml(const Layout& layout);

}  // namespace ulpscope
