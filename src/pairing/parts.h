#pragma once

#include <span>

#include "pairing/pairing.h"
#include "tensor/model.h"
#include "tensor/trace.h"

namespace ulpscope {

// Where a paired stage has parts, adds the slices of the port's tensor to `port`, and pairs them with those parts.
void pair_parts(std::span<const StageInfo> stages, Trace& port, Pairing& pairing);

}  // namespace ulpscope
