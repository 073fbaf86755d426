#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "numeric/format.h"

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

// The arithmetic of the full test. Both formats have infinities, and `atol` is not negative.
struct FullTest {
  double rtol;
  double atol;
  // The product with `rtol` is rounded to the first and then to the second. All else is rounded to the second.
  Format scalar_format;
  Format format;
};

struct Tally {
  int64_t count = 0;
  // The largest errors of the elements that are not close, or 0.
  double absolute = 0;
  double relative = 0;
};

// Gives each element the full test, and replaces its two values by its absolute and its relative error, or by zeros if
// it is close. The result is empty if a value or a step of the test is not finite in an element whose sides are
// unequal.
std::optional<Tally> tally_mismatches(const FullTest& test, double* actual, double* expected, size_t count);

}  // namespace ulpscope
