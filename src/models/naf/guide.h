#pragma once

// naf-guide:WEIGHTS, the guide encoder and the neighbourhood attention of NAF (valeoai/NAF). See docs/naf-guide.md.

#include <memory>
#include <span>
#include <string>

#include "tensor/model.h"

namespace ulpscope {

std::unique_ptr<Model> load_naf_guide(const std::string& checkpoint, std::span<const std::string> settings);

}  // namespace ulpscope
