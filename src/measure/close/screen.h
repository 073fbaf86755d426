#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "numeric/format.h"

namespace ulpscope {

// A conservative test of closeness. An element passes if its two values are equal, or if their distance is at most
// `cap` and at most atol + rtol * |expected|.
template <typename T>
struct CloseScreen {
  T rtol;
  T atol;
  T cap;
};

bool all_pass(const CloseScreen<float>& screen, const float* actual, const float* expected, size_t count);
bool all_pass(const CloseScreen<double>& screen, const double* actual, const double* expected, size_t count);

// The arithmetic of the full test. Both formats have infinities, and `atol` is not negative.
struct FullTest {
  double rtol;
  double atol;
  // The product with `rtol` is rounded to `scalar_format` and then to `format`. Every other step is rounded to
  // `format`.
  Format scalar_format;
  Format format;
};

struct MismatchTally {
  int64_t count = 0;
  // The largest errors of the elements that are not close, or 0.
  double absolute = 0;
  double relative = 0;
};

// Gives each element the full test, and replaces its two values by its absolute and its relative error, or by zeros if
// it is close. The result is empty if a value or a step of the test is not finite in an element whose sides are
// unequal.
std::optional<MismatchTally> tally_mismatches(const FullTest& test, double* actual, double* expected, size_t count);

}  // namespace ulpscope
