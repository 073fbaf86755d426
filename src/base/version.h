#pragma once

#include <string_view>

namespace ulpscope {

// The release, as "major.minor.patch".
std::string_view version();

}  // namespace ulpscope
