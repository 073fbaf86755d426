#pragma once

// cnn-v2:CHECKPOINT. See docs/cnn-v2.md.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tensor/model.h"

namespace ulpscope {

std::unique_ptr<Model> load_cnn_v2(const std::string& checkpoint, std::span<const std::string> settings);

// Each KEY=VALUE that would change its static features. None for another model, or if the features are given.
std::vector<std::string> other_feature_settings(const Model& model);

}  // namespace ulpscope
