#pragma once

#include <span>

#include "tensor/model.h"
#include "tensor/trace.h"

namespace ulpscope {

// A container or a dropout returns what another module did, so a dump of every module holds that stage under several
// names. Where the bits are equal too, but for a cast, one entry is left to stand for all.
void merge_repeated_results(std::span<const StageInfo> stages, Trace& port);

}  // namespace ulpscope
