#include <algorithm>
#include <atomic>
#include <cmath>
#include <random>

#include "graph/operator.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

using Integers = std::vector<int64_t>;

Array positive_values(const Shape& shape) {
  std::mt19937 random(element_count(shape));
  Array array(Element::f32, Format::f32, shape);
  for (float& value : array.writable<float>()) value = std::uniform_real_distribution<float>(0.5, 2)(random);
  return array;
}

class CountingContext : public Context {
 public:
  void multiply(const Matrix& a, const Matrix& b, const Product& c) const override {
    multiplied = true;
    Context::multiply(a, b, c);
  }
  double sum(std::span<const double> terms) const override {
    summed = true;
    return Context::sum(terms);
  }

  mutable std::atomic<bool> multiplied = false;
  mutable std::atomic<bool> summed = false;
};

struct Example {
  std::string_view op;
  std::vector<Shape> shapes;
  Attributes attributes;
  bool multiplies = false;
  bool sums = false;

  Array run(Context& context) const {
    std::vector<Array> operands(shapes.size());
    std::ranges::transform(shapes, operands.begin(), positive_values);
    return context.apply(op, operands, attributes);
  }
};

std::vector<Example> examples() {
  const Shape image = {2, 4, 9, 7};
  return {
      {"Div", {image, {4, 1, 7}}},
      {"Pow", {image, {}}},
      {"Gelu", {image}},
      {"Erf", {image}},
      {"Transpose", {image}},
      {"BatchNormalization", {image, {4}, {4}, {4}, {4}}},
      {"Softmax", {image}, {{"axis", int64_t{1}}}, false, true},
      {"LayerNormalization", {image, {7}, {7}}, {}, false, true},
      {"ReduceMean", {image}, {{"axes", Integers{0, 2}}}, false, true},
      {"AveragePool", {image}, {{"kernel_shape", Integers{2, 3}}}, false, true},
      {"MatMul", {image, {4, 7, 5}}, {}, true},
      {"Gemm", {{3, 7}, {7, 5}, {5}}, {{"alpha", 0.5}}, true},
      {"Conv", {image, {3, 4, 2, 2}, {3}}, {}, true},
      {"ConvTranspose", {image, {4, 3, 2, 2}, {3}}, {}, true},
      {"Einsum", {image, {7, 5}}, {{"equation", std::string("abcd,de->ace")}}, true, true},
      {"LSTM", {{3, 2, 5}, {1, 8, 5}, {1, 8, 2}}, {}, true},
      {"Attention", {image, image, image}, {{"is_causal", int64_t{1}}}, true, true},
  };
}

TEST(OperatorTable, HasEachNameOnce) {
  EXPECT_EQ(std::ranges::adjacent_find(all_operators(), {}, &Operator::name), all_operators().end());
}

TEST(OperatorTable, RolesFollowAttributes) {
  const auto role = [](std::string_view op, const Attributes& attributes) {
    return find_operator(op, attributes)->role;
  };
  EXPECT_EQ(role("Resize", {}), Role::movement);
  EXPECT_EQ(role("Resize", {{"mode", std::string("linear")}}), Role::arithmetic);
  EXPECT_EQ(role("ScatterND", {}), Role::movement);
  EXPECT_EQ(role("ScatterND", {{"reduction", std::string("add")}}), Role::arithmetic);
  EXPECT_EQ(role("Cast", {{"to", Format::f16}}), Role::arithmetic);
  EXPECT_EQ(role("Cast", {{"to", Format::e4m3}}), Role::decision);
  EXPECT_EQ(role("Cast", {{"to", Format::i32}}), Role::decision);
}

TEST(Operators, TakeTheirProductsAndSumsThroughTheContext) {
  for (const Example& example : examples()) {
    CountingContext context;
    example.run(context);
    EXPECT_EQ(context.multiplied.load(), example.multiplies) << example.op;
    EXPECT_EQ(context.summed.load(), example.sums) << example.op;
  }
}

TEST(Operators, AgreeInBothWorkingTypes) {
  for (const Example& example : examples()) {
    Context wide(Element::f64);
    Context narrow(Element::f32);
    const Array expected = example.run(wide);
    const Array actual = example.run(narrow);
    ASSERT_EQ(actual.shape(), expected.shape()) << example.op;
    for (int64_t i = 0; i < expected.size(); ++i) {
      // No result takes more than 32 roundings, of terms no larger than itself or than about 1.
      ASSERT_NEAR(actual.at(i), expected.at(i), 32 * 0x1p-24 * (1 + std::abs(expected.at(i)))) << example.op;
    }
  }
}

}  // namespace
}  // namespace ulpscope
