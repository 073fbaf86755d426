#include "base/error.h"

namespace ulpscope {

void throw_error(fmt::string_view message, fmt::format_args arguments) {
  throw Error(fmt::vformat(message, arguments));
}

}  // namespace ulpscope
