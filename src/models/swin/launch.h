#pragma once

#include <span>

#include "models/swin/grid.h"
#include "models/swin/setup.h"
#include "tensor/exact_model.h"

namespace ulpscope::swin {

// Returns the grid for the inputs, which are `input` and a decoder's `skip`. Throws if they do not fit the layer.
BlockGrid grid_of(const LayerSetup& setup, std::span<const Tensor> inputs);

// Whether a launch reports the MMA steps of every block, and not only those of the shown blocks.
bool steps_through_all(const BlockGrid& grid);

// Runs the kernel. The blocks that are shown go first, together, and pass each of their stages through the sink. The
// others follow on all threads, a block at a time, so that only the layer's own tensors grow with its size.
void launch(const LayerSetup& setup, std::span<const Tensor> inputs, StageSink& sink, const MmaStepSink* steps);

}  // namespace ulpscope::swin
