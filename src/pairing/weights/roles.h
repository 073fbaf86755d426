#pragma once

// What a weight's name says about it, in whatever convention.

#include <string>
#include <string_view>

namespace ulpscope {

// "query", "key", "value", "gate", "up" or "down". Empty if the name has none of these, or several.
std::string_view role_in(std::string_view name);

// The first number that stands as a word of its own. Empty if there is none.
std::string layer_in(std::string_view name);

// Whether both names have a role or a layer, and not the same.
bool roles_conflict(std::string_view a, std::string_view b);
bool layers_conflict(std::string_view a, std::string_view b);

}  // namespace ulpscope
