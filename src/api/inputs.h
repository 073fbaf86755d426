#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/model.h"
#include "tensor/model.h"

namespace ulpscope {

struct BoundInputs {
  // There is one tensor for each input of the model.
  std::vector<Tensor> tensors;
  std::vector<std::string> files;
  // What was guessed about the inputs.
  std::vector<std::string> notes;
};

struct BindOptions {
  // This text ends the error message if the inputs do not suit the model.
  std::string_view advice;
  // The arithmetic in which loops count their iterations.
  Precision precision = Precision::f64();
  // Reads the port's dump, for a model whose random results may be there. May be empty.
  std::function<Trace()> read_dump;
};

// Finds a tensor for each input, and refuses one whose shape or values the model does not take. Replaces a model that
// has to be fitted to its inputs.
BoundInputs bind_inputs(std::shared_ptr<const Model>& model, const ModelRequest& request,
                        const BindOptions& options = {});

}  // namespace ulpscope
