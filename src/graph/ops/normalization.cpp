// Softmax and the norms. Statistics are taken in f64, whatever `stash_type` says: rounding is up to the Context.

#include <algorithm>
#include <cmath>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/ops/steps.h"

namespace ulpscope::ops {
namespace {

void apply_scalar(Binary operation, Values values, double scalar, std::span<double> results) {
  combine(operation, {values.data()}, {&scalar, true}, results);
}

// Before opset 13, the axes from `axis` on count as one.
Results softmax_with(const Call& call, RowFunction body) {
  const Array& x = float_input(call, 0);
  const bool flattens = call.node.opset < 13;
  const int axis = axis_of(call, x.rank());
  const int row_axis = flattens ? axis : x.rank() - 1;
  const Array rows = moved_axis(x, axis, row_axis);
  Array result(x.element(), x.declared(), rows.shape());
  map_rows(rows, extent_of(rows.shape(), 0, row_axis), result, body);
  return only(moved_axis(result, row_axis, axis));
}

Results eval_softmax(const Call& call) {
  return softmax_with(call, [&](int64_t, Values x, std::span<double> y) {
    apply_scalar(Binary::subtract, x, largest(x), y);
    map_function(Unary::exp, y, y.data());
    apply_scalar(Binary::multiply, y, 1 / call.context.sum(y), y);
  });
}

// The largest of the terms is 1. The sum has lost the digits of any others that are tiny beside it, so those are added
// again.
double log_of_sum(Values terms, double sum) {
  constexpr double kTiny = 0x1p-30;
  if (!(sum < 1 + kTiny)) return std::log(sum);
  double others = 0;
  for (const double term : terms) others += term < 1 ? term : 0;
  return others < kTiny ? std::log1p(others) : std::log(sum);
}

Results eval_log_softmax(const Call& call) {
  return softmax_with(call, [&](int64_t, Values x, std::span<double> y) {
    const double top = largest(x);
    apply_scalar(Binary::subtract, x, top, y);
    map_function(Unary::exp, y, y.data());
    const double log_sum = log_of_sum(y, call.context.sum(y));
    apply_scalar(Binary::subtract, x, top, y);
    apply_scalar(Binary::subtract, y, log_sum, y);
  });
}

Results eval_lp_normalization(const Call& call) {
  const Array& x = float_input(call, 0);
  const int64_t order = call.attributes().integer("p", 2);
  require(order == 1 || order == 2, "p = {} is not supported. It must be 1 or 2.", order);
  const Steps step(call.context);
  const Array norm =
      call.context.apply(order == 1 ? "ReduceL1" : "ReduceL2", {x}, {{"axes", Integers{call.node.axis()}}});
  // A row of zeros stays a row of zeros.
  return only(step("Div", x, step("Where", step("Equal", norm, 0), Array::scalar(x.declared(), 1), norm)));
}

Results eval_mean_variance_normalization(const Call& call) {
  const Steps step(call.context);
  const Attributes& attributes = call.attributes();
  const Integers axes = attributes.has("axes") ? attributes.integers("axes") : Integers{0, 2, 3};
  const auto mean = [&](const Array& x) { return call.context.apply("ReduceMean", {x}, {{"axes", axes}}); };
  const Array centred = step("Sub", float_input(call, 0), mean(call.input(0)));
  const Array deviation = step("Sqrt", mean(step("Mul", centred, centred)));
  return only(step("Div", centred, step("Add", deviation, attributes.number("epsilon", 1e-9F))));
}

// The mean square over neighbouring channels is a pool along that axis.
Results eval_local_response_norm(const Call& call) {
  const Array& x = float_input(call, 0);
  require_rank(x, "the input", 2);
  const Attributes& attributes = call.attributes();
  const int64_t size = attributes.integer("size");
  require(size > 0, "size must be positive, but is {}.", size);
  const Steps step(call.context);
  const Array squares = step("Mul", x, x).reshaped({x.shape()[0], 1, x.shape()[1], extent_of(x.shape(), 2, x.rank())});
  const Array means = call.context.apply("AveragePool", {squares},
                                         {{"kernel_shape", Integers{size, 1}},
                                          {"pads", Integers{(size - 1) / 2, 0, size / 2, 0}},
                                          {"count_include_pad", int64_t{1}}});
  const Array base = step("Add", step("Mul", means, attributes.number("alpha", 1e-4F)), attributes.number("bias", 1));
  return only(step("Div", x, step("Pow", base, attributes.number("beta", 0.75)).reshaped(x.shape())));
}

struct Standardized {
  Array values;
  // There is one mean and one inverse deviation for each row.
  Array mean;
  Array inverse_deviation;
};

// The variance takes a second pass, so that a large mean does not cancel it.
Standardized standardize(const Call& call, int64_t rows, bool centred) {
  const Array& x = float_input(call, 0);
  require(x.size() > 0 || rows == 0, "there is nothing to normalise over: the input is empty.");
  const double epsilon = call.node.epsilon();
  const Format stash = call.attributes().has("stash_type") ? call.attributes().format("stash_type") : Format::f32;
  require(is_float(stash), "stash_type must be floating-point, but is {}.", name_of(stash));
  Standardized result{Array(x.element(), x.declared(), x.shape()), Array(Element::f64, stash, {rows}),
                      Array(Element::f64, stash, {rows})};
  const auto means = result.mean.writable<double>();
  const auto inverses = result.inverse_deviation.writable<double>();
  map_rows(x, rows, result.values, [&](int64_t row, Values values, std::span<double> y) {
    const auto count = static_cast<double>(values.size());
    means[row] = centred ? call.context.sum(values) / count : 0;
    apply_scalar(Binary::subtract, values, means[row], y);
    combine(Binary::multiply, {y.data()}, {y.data()}, y);
    inverses[row] = 1 / std::sqrt(call.context.sum(y) / count + epsilon);
    apply_scalar(Binary::subtract, values, means[row], y);
    apply_scalar(Binary::multiply, y, inverses[row], y);
  });
  return result;
}

// `bias` may be absent.
Array affine(const Array& x, const Array& scale, const Array& bias) {
  Array result = combined(Binary::multiply, x, scale);
  if (bias) result = combined(Binary::add, result, bias);
  require_shape(result, "the input, once scaled and shifted,", x.shape());
  return result;
}

Results eval_layer_norm(const Call& call) {
  Shape shape = call.input(0).shape();
  const int axis = axis_of(call, call.input(0).rank());
  const Standardized x = standardize(call, extent_of(shape, 0, axis), true);
  std::fill(shape.begin() + axis, shape.end(), 1);
  return {affine(x.values, call.input(1), call.has_input(2) ? call.input(2) : Array()), x.mean.reshaped(shape),
          x.inverse_deviation.reshaped(shape)};
}

Results eval_rms_norm(const Call& call) {
  const Array& x = call.input(0);
  const Array values = standardize(call, extent_of(x.shape(), 0, axis_of(call, x.rank())), false).values;
  return only(affine(values, call.input(1), {}).redeclared(call.input(1).declared()));
}

// Returns an operand with one value for each channel, shaped to broadcast against the input.
Array per_channel(const Call& call, size_t operand) {
  const Array& x = call.input(0);
  require_rank(x, "the input", 2);
  require_shape(float_input(call, operand), fmt::format("operand {}", operand), {x.shape()[1]});
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.shape()[1];
  return call.input(operand).reshaped(shape);
}

Results eval_instance_norm(const Call& call) {
  const Array scale = per_channel(call, 1);
  return only(
      affine(standardize(call, extent_of(call.input(0).shape(), 0, 2), true).values, scale, per_channel(call, 2)));
}

Results eval_group_norm(const Call& call) {
  const Array& x = call.input(0);
  require_rank(x, "the input", 2);
  const int64_t groups = call.attributes().integer("num_groups");
  require(groups > 0 && groups <= x.shape()[1] && x.shape()[1] % groups == 0, "{} channels do not make {} groups.",
          x.shape()[1], groups);
  const Array values = standardize(call, x.shape()[0] * groups, true).values;
  // Before opset 21 there was one scale and one bias for each group.
  if (call.node.opset < 21 && call.input(1).size() == groups) {
    const Array grouped = values.reshaped({x.shape()[0], groups, extent_of(x.shape(), 1, x.rank()) / groups});
    return only(
        affine(grouped, call.input(1).reshaped({groups, 1}), call.input(2).reshaped({groups, 1})).reshaped(x.shape()));
  }
  return only(affine(values, per_channel(call, 1), per_channel(call, 2)));
}

Results eval_batch_norm(const Call& call) {
  require(!flag_of(call, "training_mode") && call.node.outputs.size() == 1,
          "training_mode is not supported. Export the model in eval mode.");
  const double epsilon = call.node.epsilon();
  const Array deviation = map_values(per_channel(call, 4), [&](Values variances, std::span<double> results) {
    for (size_t i = 0; i < results.size(); ++i) results[i] = std::sqrt(variances[i] + epsilon);
  });
  const Array centred = combined(Binary::subtract, call.input(0), per_channel(call, 3));
  return only(affine(centred, combined(Binary::divide, per_channel(call, 1), deviation), per_channel(call, 2)));
}

using enum Role;
using enum Operands;

constexpr Operator kNormalizationRows[] = {
    Operator{"Softmax", eval_softmax, arithmetic, working, 1, 1, 1, "axis"}
        .in(Family::softmax)
        .with(NoiseRule::softmax)
        .along(-1, 1),
    Operator{"LogSoftmax", eval_log_softmax, arithmetic, working, 1, 1, 1, "axis"}
        .in(Family::softmax)
        .with(NoiseRule::log_softmax)
        .along(-1, 1),
    Operator{"LayerNormalization", eval_layer_norm, arithmetic, working, 2, 3, 3, "axis epsilon stash_type"}
        .in(Family::norm)
        .with(NoiseRule::norm)
        .along(-1),
    Operator{"RMSNormalization", eval_rms_norm, arithmetic, working, 2, 2, 1, "axis epsilon stash_type"}
        .in(Family::norm)
        .with(NoiseRule::norm)
        .along(-1),
    Operator{"InstanceNormalization", eval_instance_norm, arithmetic, working, 3, 3, 1, "epsilon"}
        .in(Family::norm)
        .with(NoiseRule::norm)
        .along(2),
    Operator{"GroupNormalization", eval_group_norm, arithmetic, working, 3, 3, 1, "epsilon num_groups stash_type"}
        .in(Family::norm)
        .with(NoiseRule::norm),
    Operator{"LpNormalization", eval_lp_normalization, composite, working, 1, 1, 1, "axis p"}.along(-1),
    {"LRN", eval_local_response_norm, composite, working, 1, 1, 1, "alpha beta bias size"},
    {"MeanVarianceNormalization", eval_mean_variance_normalization, composite, working, 1, 1, 1, "axes epsilon"},
    Operator{"BatchNormalization", eval_batch_norm, arithmetic, working, 5, 5, 5, "epsilon momentum training_mode"}
        .with(NoiseRule::batch_norm),
};

}  // namespace

std::span<const Operator> normalization_operators() { return kNormalizationRows; }

}  // namespace ulpscope::ops
