#pragma once

#include <functional>
#include <string_view>

namespace ulpscope {

// Gets the share of a task that is done, and the task's name, such as "checking". It may be empty.
using Progress = std::function<void(double, std::string_view)>;

}  // namespace ulpscope
