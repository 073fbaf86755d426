#pragma once

// Loops are unrolled, so their lengths must be known. Some follow from the inputs' shapes or integers, as that of a GRU
// over a flexible sequence does.

#include <span>

#include "import/coreml/emitter.h"

namespace ulpscope::coreml {

// A loop's condition, and the integers that it is computed from. Throws if it depends on floating-point values, since
// two precisions could then disagree on the length.
Values counts_behind(Emitter& out, ValueId condition);

// Runs the graph so far on these inputs, and makes the counts known. Later turns of the loop then fold.
void settle_counts(Emitter& out, const Values& counts, std::span<const Tensor> inputs);

}  // namespace ulpscope::coreml
