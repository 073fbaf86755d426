#pragma once

#include <vector>

namespace ulpscope {

template <typename T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace ulpscope
