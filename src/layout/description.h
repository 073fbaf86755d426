#pragma once

// Layouts as TOML files.

#include <string>

#include "layout/layout.h"

namespace ulpscope {

// The layout is named after the file.
Layout read_layout(const std::string& path);

// Returns the text of a file that read_layout reads back as this layout.
std::string layout_toml(const Layout& layout);

}  // namespace ulpscope
