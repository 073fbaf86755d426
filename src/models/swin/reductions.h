#pragma once

// The kernel's three sums, as trees. Their shapes follow from which lane of a warp holds which values.

#include <cstdint>

#include "numeric/reduction_order.h"

namespace ulpscope::swin {

// The sums of squares of the two norms, over 64, 96 or 128 channels in natural order. The kernel spells the two
// differently, since the second sum has its terms in pair order, but they come to the same tree.
ReductionOrder sum1_order(int64_t channels);
ReductionOrder sum2_order(int64_t channels);

// The softmax's sum over the 16 keys of a window.
ReductionOrder softmax_order();

}  // namespace ulpscope::swin
