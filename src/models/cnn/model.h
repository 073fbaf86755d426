#pragma once

// Loads the built-in model cnn-v2:CHECKPOINT. See docs/cnn-v2.md.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tensor/model.h"

namespace ulpscope {

std::unique_ptr<Model> load_cnn_v2(const std::string& checkpoint, std::span<const std::string> settings);

// Returns each KEY=VALUE that would change the model's static features. The list is empty if the model is not CNN v2,
// or if the features are given as an input.
std::vector<std::string> other_feature_settings(const Model& model);

}  // namespace ulpscope
