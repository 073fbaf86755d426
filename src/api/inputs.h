#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/model.h"
#include "tensor/model.h"

namespace ulpscope {

struct BoundInputs {
  // One for each input of the model.
  std::vector<Tensor> tensors;
  std::vector<std::string> files;
  // Whatever was guessed.
  std::vector<std::string> notes;
};

// Finds a tensor for each input, and refuses one whose shape or values the model does not take. Replaces a model that
// has to be fitted to its inputs. `advice` ends the message if the inputs do not suit.
BoundInputs bind_inputs(std::unique_ptr<Model>& model, const ModelRequest& request, std::string_view advice = "");

}  // namespace ulpscope
