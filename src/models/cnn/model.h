#pragma once

// Loads the built-in model cnn-v2:CHECKPOINT. See docs/cnn-v2.md.

#include <memory>
#include <span>
#include <string>

#include "tensor/model.h"

namespace ulpscope {

std::unique_ptr<Model> load_cnn_v2(const std::string& checkpoint, std::span<const std::string> settings);

}  // namespace ulpscope
