#include "tensor/exact_model.h"

#include "base/error.h"

namespace ulpscope {

void require_declared(const Precision& precision) {
  require(
      precision.is_declared(),
      "the model fixes every rounding itself, so it takes no --precision. Choose its matrix unit with --set unit=.");
}

void ExactModel::run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const {
  require_declared(precision);
  run_exactly(inputs, sink, nullptr);
}

Tensor as_codes_of(Format format, const Tensor& tensor) {
  const int bits = info(format).bits;
  const bool holds_codes =
      bits <= 16 && info(tensor.format()).bits == bits && !(is_float(format) && is_float(tensor.format()));
  return holds_codes ? Tensor(format, tensor.shape(), tensor.codes()) : tensor;
}

}  // namespace ulpscope
