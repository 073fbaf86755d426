#pragma once

#include <cstdint>
#include <vector>

#include "explain/patterns/error_sample.h"
#include "measure/kernels.h"
#include "verdict/policy.h"

namespace ulpscope::patterns {

// The sum of z squared at each index of one axis.
struct AxisProfile {
  // A longer axis is folded: index i adds to i % kFold, which keeps the periods 2^k and 3 * 2^k.
  static constexpr int64_t kFold = 3 << 13;

  int axis = 0;  // The flat index has the axis -1.
  int64_t extent = 0;
  int64_t stride = 0;
  std::vector<double> squares;

  bool is_folded() const { return std::ssize(squares) < extent; }
};

// Two neighbouring axes, as an image.
struct Plane {
  int axis = 0;  // The second axis is the next one after this that is longer than 1.
  int second_axis = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t stride = 0;  // This is the stride of the second axis.
  // This is the depth of the outlier that is furthest from an edge, and 0 at the edge. It is not followed past
  // `max_depth()`.
  int64_t deepest_outlier = -1;

  int64_t depth(int64_t index) const;
  int64_t max_depth() const;
};

// Where the errors lie, from a pass over every element. An outlier is an element whose z is above policy::kMaxLimit.
struct Profile {
  kernels::RunSums sums;
  int64_t first_outlier = -1;
  int64_t last_outlier = -1;
  // The axes that are longer than 1, and then, if there are several, the flat index.
  std::vector<AxisProfile> axes;
  // The last two axes, as in NCHW, and the two before the last, as in NHWC.
  std::vector<Plane> planes;
};

Profile profile_errors(const ErrorSample& sample);

}  // namespace ulpscope::patterns
