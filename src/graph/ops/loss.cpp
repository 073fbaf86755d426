// The losses of a classifier, in the steps that ONNX defines them by.

#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/ops/steps.h"

namespace ulpscope::ops {
namespace {

// Operand 1 has the labels, and operand 2 may have a weight for each class.
Array likelihood_loss(const Call& call, const Array& log_probabilities) {
  enum : uint8_t { mean, sum, none };
  const int reduction = choice_of(call, "reduction", {"mean", "sum", "none"});
  Shape shape = log_probabilities.shape();
  const int64_t classes = shape[1];
  const int64_t inner = extent_of(shape, 2, log_probabilities.rank());
  shape.erase(shape.begin() + 1);
  require_shape(call.input(1), "the labels", shape);

  // A position of -1 takes a zero, so that an ignored sample counts for nothing even if it is infinite.
  Integers labels = call.input(1).integers();
  Integers positions(labels.size(), -1);
  const bool ignores = call.attributes().has("ignore_index");
  const int64_t ignored = call.attributes().integer("ignore_index", 0);
  int64_t counted = 0;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (ignores && labels[i] == ignored) {
      labels[i] = -1;
      continue;
    }
    if (labels[i] < 0 || labels[i] >= classes) fail("label {} is outside the {} classes.", labels[i], classes);
    positions[i] = (i / inner * classes + labels[i]) * inner + i % inner;
    ++counted;
  }
  const Steps step(call.context);
  const Array zero = Array::scalar(log_probabilities.declared(), 0);
  Array losses = step("Neg", taken(log_probabilities.reshaped({log_probabilities.size()}), 0, positions, zero));
  Array weights;
  if (call.has_input(2)) {
    require_shape(float_input(call, 2), "the weights", {classes});
    weights = taken(call.input(2), 0, labels, zero);
    losses = step("Mul", losses, weights);
  }
  if (reduction == none) return losses.reshaped(shape);
  Array total = step("ReduceSum", losses).reshaped({});
  if (reduction == sum) return total;
  return weights ? step("Div", total, step("ReduceSum", weights).reshaped({}))
                 : step("Div", total, static_cast<double>(counted));
}

Results eval_likelihood_loss(const Call& call) {
  require_rank(float_input(call, 0), "the input", 2);
  return only(likelihood_loss(call, call.input(0)));
}

Results eval_cross_entropy_loss(const Call& call) {
  require_rank(float_input(call, 0), "the scores", 2);
  const Array log_probabilities = call.context.apply("LogSoftmax", {call.input(0)}, {{"axis", int64_t{1}}});
  return {likelihood_loss(call, log_probabilities), log_probabilities};
}

constexpr Operator kLossRows[] = {
    {"NegativeLogLikelihoodLoss", eval_likelihood_loss, Role::composite, Operands::working, 2, 3, 1,
     "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", eval_cross_entropy_loss, Role::composite, Operands::working, 2, 3, 2,
     "ignore_index reduction"},
};

}  // namespace

std::span<const Operator> loss_operators() { return kLossRows; }

}  // namespace ulpscope::ops
