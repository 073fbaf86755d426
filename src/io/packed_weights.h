#pragma once

// The linear layers of GPTQ and AWQ checkpoints, which are NAME.qweight, NAME.qzeros, NAME.scales and perhaps
// NAME.g_idx.

#include "tensor/trace.h"

namespace ulpscope {

bool has_packed_weights(const Trace& trace);

// Replaces each such layer by NAME.weight, in f32 and as [outputs, inputs]. Throws if its tensors do not fit each
// other.
void unpack_weights(Trace& trace);

}  // namespace ulpscope
