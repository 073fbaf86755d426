#pragma once

#include <span>

#include "models/swin/grid.h"
#include "models/swin/setup.h"
#include "tensor/exact_model.h"

namespace ulpscope::swin {

// The grid that the inputs, `input` and a decoder's `skip`, call for. Throws if they do not fit the layer.
Grid grid_of(const Setup& setup, std::span<const Tensor> inputs);

// Whether the steps of a launch are those of every block, and not only of the shown ones.
bool steps_through_all(const Grid& grid);

// Runs the kernel. The blocks that are shown go first, together, and pass each of their stages through the sink. The
// others follow on all threads, a block at a time, so that only the layer's own tensors grow with its size.
void launch(const Setup& setup, std::span<const Tensor> inputs, StageSink& sink, const MmaStepSink* steps);

}  // namespace ulpscope::swin
