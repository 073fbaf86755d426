#pragma once

#include <cstddef>

namespace ulpscope {

// An element passes if it equals its partner, or if their distance is at most `cap` and atol + rtol * |expected|.
template <typename T>
struct Screen {
  T rtol;
  T atol;
  T cap;
};

bool all_pass(const Screen<float>& screen, const float* actual, const float* expected, size_t count);
bool all_pass(const Screen<double>& screen, const double* actual, const double* expected, size_t count);

}  // namespace ulpscope
