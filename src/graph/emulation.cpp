#include "graph/emulation.h"

#include "base/error.h"
#include "graph/operator.h"
#include "numeric/convert.h"

namespace ulpscope {

Emulation::Emulation(const Graph& graph, const Precision& precision) : graph_(graph), rounds_(!precision.is_f64()) {
  require(precision.is_f64() || precision.is_declared(), "a model runs in the precisions declared and f64.");
}

Array Emulation::admit(const Value& /*value*/, Array array) {
  return array.element() == Element::f32 && array.declared() == Format::f32 ? array : rounded(array);
}

std::vector<Array> Emulation::evaluate(const Node& node, std::span<const Array> inputs) {
  // The steps of a composite operator are not the model's values, and have no declared format.
  Context exact;
  std::vector<Array> results = evaluate_node(node, inputs, exact);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] != kNoValue && !graph_.values[node.outputs[i]].temporary) results[i] = rounded(results[i]);
  }
  return results;
}

Tensor Emulation::stored(const Array& array) const {
  if (!array.is_float()) return array.to_tensor();
  const Array wide = array.as(Element::f64);
  return rounds_ ? Tensor::from_values(array.declared(), array.shape(), wide.values<double>()) : wide.to_tensor();
}

Array Emulation::rounded(const Array& array) const {
  if (!rounds_ || !array.is_float() || array.declared() == Format::f64) return array;
  Array result(array.element(), array.declared(), array.shape());
  if (array.element() == Element::f64) {
    round_array(array.values<double>(), array.declared(), result.writable<double>());
  } else {
    round_array(array.values<float>(), array.declared(), result.writable<float>());
  }
  return result;
}

}  // namespace ulpscope
