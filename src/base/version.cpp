#include "base/version.h"

namespace ulpscope {

std::string_view version() { return ULPSCOPE_VERSION; }

}  // namespace ulpscope
