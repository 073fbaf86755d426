#pragma once

#include <span>
#include <string_view>

#include "layout/layout.h"

namespace ulpscope {

// Returns the layouts in the order in which `layout list` prints them.
std::span<const Layout> builtin_layouts();

// Returns null for an unknown name.
const Layout* find_builtin_layout(std::string_view name);
// An unknown name throws, with the list of known ones.
const Layout& builtin_layout(std::string_view name);

}  // namespace ulpscope
