#pragma once

#include <string>

#include "io/pickle.h"
#include "io/torch_tensors.h"
#include "tensor/trace.h"

namespace ulpscope {

// Adds every part of a saved Python object, as a tensor, a label or an unread part, under names that start with `name`.
void add_pickled(const Pickle& pickle, const TorchStorages& storages, const std::string& name, Trace& trace);

}  // namespace ulpscope
