#include "graph/operator.h"

namespace ulpscope {

std::span<const Operator* const> all_operators() { return {}; }

}  // namespace ulpscope
