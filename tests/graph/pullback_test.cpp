#include "graph/pullback.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "graph/operator.h"

namespace ulpscope {
namespace {

using Integers = std::vector<int64_t>;

Array drawn(const Shape& shape) {
  static std::mt19937 engine(1);
  Array values(Element::f64, Format::f32, shape);
  for (double& value : values.writable<double>()) value = std::normal_distribution()(engine);
  return values;
}

Array indices(const Shape& shape, const Integers& values) { return Array::of(Format::i64, shape, values); }

double dot(const Array& a, const Array& b) {
  double sum = 0;
  for (int64_t i = 0; i < a.size(); ++i) sum += a.at(i) * b.at(i);
  return sum;
}

// An adjoint is defined by g . (J d) = (J' g) . d. J d comes from a central difference of the operator itself.
void expect_adjoint(std::string_view name, const std::vector<Array>& operands, const std::vector<size_t>& checked,
                    const Attributes& attributes = {}) {
  const Node node{.op = find_operator(name, attributes), .outputs = {0}, .attributes = attributes};
  for (const size_t operand : checked) {
    SCOPED_TRACE(std::string(name) + ", operand " + std::to_string(operand));
    constexpr double kStep = 1e-6;
    const Array direction = drawn(operands[operand].shape());
    const auto moved = [&](double step) {
      std::vector<Array> own = operands;
      own[operand] =
          Context().apply("Add", {own[operand], Context().apply("Mul", {direction, Array::scalar(Format::f64, step)})});
      return Context().evaluate(node, own).front();
    };
    const Array gradient = drawn(moved(0).shape()).as(Element::f32);
    const Pullback pullback = pullback_of(node, operands, 0, operand);
    ASSERT_TRUE(pullback);
    const Array pulled = pullback(gradient);
    ASSERT_EQ(pulled.shape(), direction.shape());
    // A dot product with a random direction is about as large as the length of the other factor.
    EXPECT_NEAR(dot(pulled, direction), (dot(gradient, moved(kStep)) - dot(gradient, moved(-kStep))) / (2 * kStep),
                1e-3 * std::sqrt(dot(pulled, pulled)));
  }
}

TEST(Pullback, IsTheAdjointOfElementwiseOperatorsAndMovement) {
  for (const char* name : {"Add", "Sub", "Mul", "Max", "SwiGLU"})
    expect_adjoint(name, {drawn({2, 3, 5}), drawn(name == std::string("SwiGLU") ? Shape{2, 3, 5} : Shape{3, 1})},
                   {0, 1});
  for (const char* name : {"Gelu", "Tanh", "Relu"}) expect_adjoint(name, {drawn({4, 9})}, {0});
  expect_adjoint("Transpose", {drawn({2, 3, 4})}, {0}, {{"perm", Integers{2, 0, 1}}});
  expect_adjoint("Reshape", {drawn({2, 6}), indices({2}, {4, 3})}, {0});
  expect_adjoint("Gather", {drawn({4, 3}), indices({3}, {1, 1, 3})}, {0});
  expect_adjoint("Concat", {drawn({2, 3}), drawn({2, 4})}, {0, 1}, {{"axis", int64_t{1}}});
  const Array region = Array::of(Format::f32, {4}, std::vector<double>{0, -0.5, 1, 1.5});
  expect_adjoint("Resize", {drawn({2, 6}), region, {}, indices({2}, {2, 9})}, {0},
                 {{"coordinate_transformation_mode", std::string("tf_crop_and_resize")}, {"extrapolation_value", 3.0}});
  expect_adjoint("Where", {Array::of(Format::boolean, {3}, Integers{1, 0, 1}), drawn({2, 3}), drawn({})}, {1, 2});
}

TEST(Pullback, IsTheAdjointOfProducts) {
  expect_adjoint("MatMul", {drawn({2, 3, 4}), drawn({4, 5})}, {0, 1});
  expect_adjoint("MatMul", {drawn({2, 3, 3, 4}), drawn({3, 4, 5})}, {0, 1});
  expect_adjoint("Gemm", {drawn({3, 4}), drawn({5, 4}), drawn({5})}, {0, 1, 2}, {{"transB", int64_t{1}}});
  expect_adjoint("Gemm", {drawn({3, 4}), drawn({4, 5}), drawn({5})}, {0, 1, 2}, {{"alpha", 0.5}, {"beta", -3.0}});
  expect_adjoint("GroupedMatMul", {drawn({3, 4}), drawn({2, 4, 5}), indices({3, 2}, {0, 1, 1, 0, 1, 1})}, {0});
  const Attributes window = {{"strides", Integers{2, 3}}, {"pads", Integers{1, 0, 1, 2}}, {"group", int64_t{2}}};
  expect_adjoint("Conv", {drawn({2, 4, 8, 9}), drawn({6, 2, 3, 2})}, {0}, window);
  expect_adjoint("ConvTranspose", {drawn({2, 4, 3, 4}), drawn({4, 3, 3, 2})}, {0}, window);
  expect_adjoint("ConvTranspose", {drawn({1, 2, 5}), drawn({2, 2, 3})}, {0},
                 {{"dilations", Integers{3}}, {"output_padding", Integers{2}}});
}

TEST(Pullback, IsTheAdjointOfNormsAndReductions) {
  for (const char* name : {"Softmax", "LogSoftmax", "LpNormalization", "ReduceSum", "ReduceL2", "GlobalAveragePool"})
    expect_adjoint(name, {drawn({2, 3, 7})}, {0});
  for (const char* name : {"ReduceMean", "ReduceSumSquare", "ReduceLogSumExp", "ReduceMax"})
    expect_adjoint(name, {drawn({2, 3, 7}), indices({1}, {1})}, {0}, {{"keepdims", int64_t{0}}});
  expect_adjoint("CumSum", {drawn({3, 5}), indices({}, {1})}, {0}, {{"exclusive", int64_t{1}}});
  expect_adjoint("LayerNormalization", {drawn({3, 8}), drawn({8}), drawn({8})}, {0});
  expect_adjoint("RMSNormalization", {drawn({3, 8}), drawn({8})}, {0});
  expect_adjoint("GroupNormalization", {drawn({2, 4, 5}), drawn({4}), drawn({4})}, {0}, {{"num_groups", int64_t{2}}});
  for (const char* name : {"MaxPool", "AveragePool"})
    expect_adjoint(name, {drawn({2, 2, 5, 6})}, {0}, {{"kernel_shape", Integers{2, 3}}, {"strides", Integers{1, 2}}});
}

TEST(Pullback, IsTheAdjointOfAttention) {
  expect_adjoint("Attention", {drawn({2, 4, 5, 6}), drawn({2, 2, 5, 6}), drawn({2, 2, 5, 3})}, {0, 1, 2},
                 {{"is_causal", int64_t{1}}});
  expect_adjoint("Attention",
                 {drawn({2, 3, 24}), drawn({2, 3, 12}), drawn({2, 3, 12}), drawn({3, 7}), drawn({2, 2, 4, 6}),
                  drawn({2, 2, 4, 6})},
                 {0, 1, 2}, {{"q_num_heads", int64_t{4}}, {"kv_num_heads", int64_t{2}}});
  expect_adjoint("RotaryEmbedding", {drawn({1, 2, 5, 8}), drawn({1, 5, 4}), drawn({1, 5, 4})}, {0});
}

}  // namespace
}  // namespace ulpscope
