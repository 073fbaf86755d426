#pragma once

#include <memory>
#include <span>
#include <string>

#include "tensor/model.h"

namespace ulpscope {

// swin-fp8:FILE, one layer of an FP8 Swin network exactly as its CUDA kernel computes it. See docs/swin-fp8.md.
std::unique_ptr<Model> load_swin_fp8(const std::string& file, std::span<const std::string> settings);

}  // namespace ulpscope
