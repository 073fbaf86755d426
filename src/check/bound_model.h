#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "tensor/model.h"

namespace ulpscope {

// A model with a tensor for each of its inputs.
template <typename Kind>
struct Bound {
  // The model's name as the user gave it, for messages.
  std::string name;
  std::shared_ptr<const Kind> model;
  std::vector<Tensor> inputs;

  template <typename Base>
  operator Bound<Base>() const {
    return {name, model, inputs};
  }

  void run(const Precision& precision, FunctionRef<bool(size_t)> wants,
           FunctionRef<void(size_t, const Tensor&)> take) const {
    with_context(name, [&] { run_stages(*model, inputs, precision, wants, take); });
  }
};

}  // namespace ulpscope
