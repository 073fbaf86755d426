#pragma once

#include <optional>
#include <string_view>

#include "base/function_ref.h"

namespace ulpscope {

// Whether `text` is one name, such as "batch".
bool is_size_name(std::string_view text);

// The value of arithmetic on named sizes, such as "ceil(W / 8)". Division is exact. The result is unset if `value_of`
// returns no value for one of the names.
std::optional<double> evaluate_sizes(std::string_view text,
                                     FunctionRef<std::optional<double>(std::string_view)> value_of);

}  // namespace ulpscope
