#include "graph/pullback.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/operator.h"
#include "graph/ops/loops.h"
#include "graph/ops/window.h"

namespace ulpscope {
namespace {

using ops::Integers;

Array apply_in_f32(std::string_view op, std::vector<Array> inputs, Attributes attributes = {}) {
  return Context(Element::f32).apply(op, std::move(inputs), std::move(attributes)).as(Element::f32);
}

Array last_two_exchanged(const Array& x) { return ops::moved_axis(x, x.rank() - 1, x.rank() - 2); }

// Undoes broadcasting.
Array summed_to(const Array& gradient, const Shape& shape) {
  if (gradient.size() == element_count(shape)) return gradient.reshaped(shape);
  Integers axes;
  const int64_t added = gradient.rank() - std::ssize(shape);
  for (int64_t axis = 0; axis < gradient.rank(); ++axis) {
    if (axis < added || shape[axis - added] == 1) axes.push_back(axis);
  }
  return apply_in_f32("ReduceSum", {gradient}, {{"axes", axes}}).reshaped(shape);
}

// Returns the mean magnitude of the values, in which masks and infinities count as zero.
double typical_size(const Array& values) {
  constexpr double kLargestCounted = 1e30;
  double sum = 0;
  for (int64_t i = 0; i < values.size(); ++i)
    sum += std::abs(values.at(i)) < kLargestCounted ? std::abs(values.at(i)) : 0;
  return sum > 0 ? sum / static_cast<double>(values.size()) : 1;
}

// A node, with the operand that a gradient is wanted for.
struct Edge {
  const Node& node;
  std::vector<Array> operands;
  size_t result;
  size_t operand;

  const Array& x() const { return operands[operand]; }
  Array result_with(Array other) const {
    std::vector<Array> changed = operands;
    changed[operand] = std::move(other);
    return Context().evaluate(node, changed)[result].as(Element::f64);
  }
};

// Returns a function that computes the Jacobian times a direction, by a forward difference in f64.
Pullback directional_derivative(const Edge& edge) {
  constexpr double kRelativeStep = 1e-7;
  const Array x = edge.x().as(Element::f64);
  return [edge, x, y = edge.result_with(x), size = typical_size(x)](const Array& direction) {
    const double step = kRelativeStep * size / typical_size(direction);
    const Array offset = ops::combined(Binary::multiply, direction.as(Element::f64), Array::scalar(Format::f64, step));
    const Array change = ops::combined(Binary::subtract, edge.result_with(ops::combined(Binary::add, x, offset)), y);
    return ops::map_values(change,
                           [step](std::span<const double> values, std::span<double> slopes) {
                             std::ranges::transform(values, slopes.begin(),
                                                    [&](double d) { return std::isfinite(d) ? d / step : 0; });
                           })
        .as(Element::f32);
  };
}

Pullback through_elementwise(const Edge& edge) {
  const Shape shape = edge.x().shape();
  if (edge.node.is("Add") || edge.node.is(Family::cast))
    return [shape](const Array& gradient) { return summed_to(gradient, shape); };
  const Array slopes = edge.node.is("Mul")
                           ? edge.operands[1 - edge.operand].as(Element::f32)
                           : directional_derivative(edge)(ops::filled(Element::f32, Format::f32, shape, 1));
  return [slopes, shape](const Array& gradient) {
    return summed_to(ops::combined(Binary::multiply, gradient, slopes), shape);
  };
}

// Adds each element of a gradient to the place that `sources` gives for it, counted from 1. An element whose source is
// 0 is dropped.
Pullback scattering(const Array& sources, const Shape& shape) {
  return [sources = sources.as(Element::f64), shape](const Array& gradient) {
    Array sums = ops::filled(Element::f32, Format::f32, shape, 0);
    const auto targets = sums.writable<float>();
    const auto terms = gradient.values<float>();
    for (size_t i = 0; const double source : sources.values<double>()) {
      if (source >= 1 && source <= static_cast<double>(targets.size()))
        targets[static_cast<size_t>(source) - 1] += terms[i];
      ++i;
    }
    return sums;
  };
}

// The operator is run on the indices of the operand's elements, counted from 1, which shows where each element goes.
Pullback through_movement(Edge edge) {
  const Shape shape = edge.x().shape();
  Array numbers(Element::f64, edge.x().declared(), shape);
  for (double next = 1; double& number : numbers.writable<double>()) number = next++;
  for (size_t i = 0; i < edge.operands.size(); ++i) {
    Array& other = edge.operands[i];
    if (other && other.is_float() && !edge.node.op->is_setting(i))
      other = ops::filled(Element::f64, Format::f32, other.shape(), 0);
  }
  const Array sources = edge.result_with(numbers);
  if (sources.bytes() == numbers.bytes()) return [shape](const Array& gradient) { return gradient.reshaped(shape); };
  if (edge.node.is(Family::rearrangement)) return scattering(sources, shape);
  // Values that the operator fills in by itself are not indices, so they are subtracted.
  const Array fill = edge.result_with(ops::filled(Element::f64, Format::f32, shape, 0));
  return scattering(ops::combined(Binary::subtract, sources, fill), shape);
}

Pullback through_matrix_product(const Edge& edge) {
  const Attributes& attributes = edge.node.attributes;
  const Array& a = edge.operands[0];
  const Array& b = edge.operands[1];
  const Shape shape = edge.x().shape();
  if (a.rank() < 2 || b.rank() < 2 || attributes.integer("transA", 0) != 0) return {};
  const int64_t transposes = attributes.integer("transB", 0);
  const auto scaled = [factor = attributes.number(edge.operand == 2 ? "beta" : "alpha", 1)](const Array& x) {
    return factor == 1 ? x : ops::combined(Binary::multiply, x, ops::filled_like(x, factor, x.element()));
  };
  if (edge.operand == 2) return [shape, scaled](const Array& gradient) { return scaled(summed_to(gradient, shape)); };
  if (edge.operand == 0 && b.rank() == 2) {
    const Attributes turned = {{"transB", 1 - transposes}, {"alpha", attributes.number("alpha", 1)}};
    return [b, turned](const Array& gradient) { return apply_in_f32("Gemm", {gradient, b}, turned); };
  }
  return [other = last_two_exchanged(edge.operands[1 - edge.operand]), is_left = edge.operand == 0, transposes, shape,
          scaled](const Array& gradient) {
    const Array product =
        is_left ? apply_in_f32("MatMul", {gradient, other}) : apply_in_f32("MatMul", {other, gradient});
    return scaled(summed_to(transposes != 0 ? last_two_exchanged(product) : product, shape));
  };
}

Pullback through_experts(const Edge& edge) {
  return [edge](const Array& gradient) {
    const Array& choices = edge.operands[2];
    const Array parts = apply_in_f32("GroupedMatMul",
                                     {gradient.reshaped({choices.size(), gradient.shape().back()}), edge.operands[1],
                                      choices.reshaped({choices.size(), 1})},
                                     {{"transB", 1 - edge.node.attributes.integer("transB", 0)}});
    const Shape& shape = edge.x().shape();
    return summed_to(parts.reshaped({shape[0], choices.shape()[1], shape[1]}), {shape[0], 1, shape[1]}).reshaped(shape);
  };
}

// A convolution and its transposed form are each other's adjoints.
Pullback through_convolution(const Edge& edge) {
  const Array& weights = edge.operands[1];
  const Shape kernel(weights.shape().begin() + 2, weights.shape().end());
  Context plain;
  const Call call{edge.node, edge.operands, plain};
  const bool slides = edge.node.is("Conv");
  const ops::Window window = (slides ? ops::Window::sliding : ops::Window::spreading)(call, edge.x().shape(), kernel);
  Attributes attributes = {{"strides", window.strides},
                           {"dilations", window.dilations},
                           {"pads", window.pads},
                           {"group", edge.node.attributes.integer("group", 1)}};
  Integers unreached = window.image;
  for (size_t i = 0; i < kernel.size(); ++i) {
    unreached[i] += window.pads[i] + window.pads[i + kernel.size()] - (window.positions[i] - 1) * window.strides[i] -
                    (kernel[i] - 1) * window.dilations[i] - 1;
  }
  if (slides) attributes.set("output_padding", unreached);
  return [weights, attributes, slides, shape = edge.x().shape()](const Array& gradient) {
    // The output padding of a transposed convolution can leave room for further windows.
    const Array found = apply_in_f32(slides ? "ConvTranspose" : "Conv", {gradient, weights}, attributes);
    return ops::strided_copy(found, shape, row_major_strides(found.shape()));
  };
}

Pullback through_max_pool(const Edge& edge) {
  Node indexing = edge.node;
  indexing.outputs = {0, 1};
  const Array places = Context().evaluate(indexing, edge.operands)[1].as(Element::f64);
  return scattering(ops::combined(Binary::add, places, Array::scalar(Format::f64, 1)), edge.x().shape());
}

// The padding is taken to count towards each mean.
Pullback through_average_pool(const Edge& edge) {
  Context plain;
  const Shape shape = edge.x().shape();
  const auto window =
      ops::Window::sliding({edge.node, edge.operands, plain}, shape, edge.node.attributes.integers("kernel_shape"));
  return [offsets = window.offsets(0, element_count(window.positions)), plane = element_count(window.image),
          shape](const Array& gradient) {
    Array sums = ops::filled(Element::f32, Format::f32, shape, 0);
    const int64_t positions = offsets.shape()[0];
    const int64_t taps = offsets.shape()[1];
    for (int64_t i = 0; i < gradient.size(); ++i) {
      const auto image = sums.writable<float>().subspan(i / positions * plane, plane);
      for (const int64_t offset : offsets.values<int64_t>().subspan(i % positions * taps, taps)) {
        if (offset >= 0) image[offset] += gradient.values<float>()[i] / static_cast<float>(taps);
      }
    }
    return sums;
  };
}

Pullback through_reduction(const Edge& edge) {
  Node keeping = edge.node;
  keeping.attributes.set("keepdims", int64_t{1});
  const Array y = Context().evaluate(keeping, edge.operands)[0];
  const Array& x = edge.x();
  const double fraction = static_cast<double>(y.size()) / static_cast<double>(x.size());
  Array slopes =
      ops::filled(Element::f32, Format::f32, x.shape(), edge.node.op->noise == NoiseRule::mean ? fraction : 1);
  if (edge.node.is("ReduceL2")) slopes = apply_in_f32("Div", {x, y});
  if (edge.node.is("ReduceSumSquare")) slopes = apply_in_f32("Add", {x, x});
  if (edge.node.is("ReduceLogSumExp")) slopes = apply_in_f32("Exp", {Context().apply("Sub", {x, y})});
  if (edge.node.op->role == Role::selection) slopes = apply_in_f32("Equal", {x, y}).redeclared(Format::f32);
  return [slopes, kept = y.shape()](const Array& gradient) {
    return ops::combined(Binary::multiply, slopes, gradient.reshaped(kept));
  };
}

// Without its gain, a norm has a symmetric Jacobian, as a softmax has. The pullback is then a directional derivative.
Pullback through_norm(Edge edge) {
  Array gain = std::exchange(edge.operands[1], ops::filled(Element::f64, Format::f32, edge.operands[1].shape(), 1));
  if (edge.node.is_any_of({"InstanceNormalization", "GroupNormalization"})) {
    if (gain.size() != edge.x().shape()[1]) return {};
    Shape channels(edge.x().rank() - 1, 1);
    channels[0] = gain.size();
    gain = gain.reshaped(channels);
  }
  return [gain, derivative = directional_derivative(edge)](const Array& gradient) {
    return derivative(ops::combined(Binary::multiply, gradient, gain));
  };
}

Array softmax_pullback(const Array& probabilities, const Array& gradient, int64_t axis) {
  const Array weighted = apply_in_f32("Mul", {gradient, probabilities});
  const Array total = apply_in_f32("ReduceSum", {weighted}, {{"axes", Integers{axis}}});
  return apply_in_f32("Sub", {weighted, apply_in_f32("Mul", {probabilities, total})});
}

Pullback through_log_softmax(const Edge& edge) {
  return [probabilities = apply_in_f32("Exp", {edge.result_with(edge.x())}),
          axis = edge.node.axis()](const Array& gradient) {
    const Array total = apply_in_f32("ReduceSum", {gradient}, {{"axes", Integers{axis}}});
    return apply_in_f32("Sub", {gradient, apply_in_f32("Mul", {probabilities, total})});
  };
}

// A soft cap is taken to have a slope of 1.
Pullback through_attention(const Edge& edge) {
  Node showing = edge.node;
  showing.outputs = {0, 1, 2, 3};
  showing.attributes.set("qk_matmul_output_mode", int64_t{3});
  const std::vector<Array> shown = Context(Element::f32).evaluate(showing, edge.operands);
  // The heads that fraction a key and a value head are stacked, so that each product also sums over those heads.
  const Shape& scores = shown[3].shape();
  const int64_t shared_heads = shown[1].shape()[1];
  const int64_t rows = scores[1] / shared_heads * scores[2];
  const bool is_flat = edge.operands[0].rank() == 3;
  const auto stacked = [=](const Array& x) {
    const int64_t width = x.size() / (scores[0] * shared_heads * rows);
    return (is_flat ? ops::moved_axis(x.reshaped({scores[0], scores[2], scores[1], width}), 2, 1) : x)
        .reshaped({scores[0], shared_heads, rows, width});
  };
  const Array probabilities = shown[3].reshaped({scores[0], shared_heads, rows, scores[3]});
  const double scale = edge.node.attributes.number("scale", 1 / std::sqrt(static_cast<double>(shown[1].shape()[3])));
  const Array other = apply_in_f32(
      "Mul", {edge.operand == 0 ? shown[1] : stacked(edge.operands[0]), Array::scalar(Format::f32, scale)});
  return
      [=, values = last_two_exchanged(shown[2]), operand = edge.operand, shape = edge.x().shape()](const Array& given) {
        const Array gradient = stacked(given);
        Array found;
        if (operand == 2) {
          found = apply_in_f32("MatMul", {last_two_exchanged(probabilities), gradient});
        } else {
          const Array of_scores = softmax_pullback(probabilities, apply_in_f32("MatMul", {gradient, values}), -1);
          found = apply_in_f32("MatMul", {operand == 0 ? of_scores : last_two_exchanged(of_scores), other});
        }
        const int64_t tokens = shape[is_flat ? 1 : 2];
        found = operand == 0 ? found.reshaped({scores[0], scores[1], tokens, found.shape()[3]})
                             : ops::sliced(found, 2, scores[3] - tokens, tokens);
        return (is_flat ? ops::moved_axis(found, 1, 2) : found).reshaped(shape);
      };
}

// A running sum's adjoint is the running sum in the opposite direction.
Pullback through_running_sum(const Edge& edge) {
  Attributes reversed = edge.node.attributes;
  reversed.set("reverse", 1 - reversed.integer("reverse", 0));
  return [axis = edge.operands[1], reversed](const Array& gradient) {
    return apply_in_f32("CumSum", {gradient, axis}, reversed);
  };
}

// A rotation's adjoint is the rotation by the opposite angle.
Pullback through_rotation(Edge edge) {
  edge.operands[2] = apply_in_f32("Neg", {edge.operands[2]});
  return [edge](const Array& gradient) { return edge.result_with(gradient).as(Element::f32); };
}

}  // namespace

Pullback pullback_of(const Node& node, std::span<const Array> operands, size_t result, size_t operand) {
  const Edge edge{node, {operands.begin(), operands.end()}, result, operand};
  if (node.op->role == Role::decision || node.op->is_setting(operand) || node.is(Family::extent) ||
      edge.x().size() == 0)
    return {};
  if (node.op->is_elementwise) return through_elementwise(edge);
  if (node.op->role == Role::movement) return through_movement(edge);
  if (result != 0) return {};
  if (node.is_any_of({"MatMul", "Gemm"})) return through_matrix_product(edge);
  if (node.is("Attention") && operand < 3) return through_attention(edge);
  if (operand != 0) return {};
  if (node.is_any_of({"CastLike", "BatchNormalization"})) return through_elementwise(edge);
  if (node.is_any_of({"Conv", "ConvTranspose"})) return through_convolution(edge);
  if (node.is(Family::norm)) return through_norm(edge);
  if (node.is_any_of({"Softmax", "LpNormalization"})) return directional_derivative(edge);
  if (node.is("LogSoftmax")) return through_log_softmax(edge);
  if (node.is_any_of({"ReduceSum", "ReduceMean", "GlobalAveragePool", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp",
                      "ReduceMax", "ReduceMin"}))
    return through_reduction(edge);
  if (node.is("CumSum")) return through_running_sum(edge);
  if (node.is("MaxPool")) return through_max_pool(edge);
  if (node.is("AveragePool")) return through_average_pool(edge);
  if (node.is("GroupedMatMul")) return through_experts(edge);
  if (node.is("RotaryEmbedding")) return through_rotation(edge);
  return {};
}

}  // namespace ulpscope
