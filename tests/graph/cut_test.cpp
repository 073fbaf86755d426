#include "graph/cut.h"

#include <gtest/gtest.h>

#include <cstring>

#include "graph/operator.h"
#include "noise/parts.h"
#include "noise/random.h"

namespace ulpscope {
namespace {

Array uniform_values(const Shape& shape) {
  static Seed seed;
  seed = seed.then(0);
  Array values(Element::f32, Format::f32, shape);
  for (uint64_t i = 0; float& value : values.writable<float>())
    value = static_cast<float>(seed.then(i++).uniform() - 0.5);
  return values;
}

bool have_same_bits(const Array& a, const Array& b) {
  return a.shape() == b.shape() && a.element() == b.element() &&
         std::memcmp(a.bytes(), b.bytes(), a.size() * bytes_of(a.element())) == 0;
}

Node node_of(std::string_view name, const Attributes& attributes = {}) {
  return {.op = find_operator(name, attributes), .outputs = {0}, .attributes = attributes};
}

class Uncut : public Context {
 public:
  bool may_cut() const override { return false; }
};

TEST(Cut, LeavesTheBitsOfAnAttention) {
  const auto expect_same = [](const std::vector<Array>& operands, const Attributes& attributes) {
    const Node node = node_of("Attention", attributes);
    ASSERT_TRUE(attention_cut(node, operands));
    EXPECT_TRUE(have_same_bits(Context().evaluate(node, operands)[0], Uncut().evaluate(node, operands)[0]));
  };
  // The first is cut by heads and then by queries, and the second by queries alone.
  expect_same({uniform_values({1, 4, 520, 4}), uniform_values({1, 2, 520, 4}), uniform_values({1, 2, 520, 2}),
               uniform_values({4, 520, 520})},
              {{"is_causal", int64_t{1}}});
  const Array keys = uniform_values({2, 1, 300, 4});
  expect_same({uniform_values({2, 2, 300, 4}), keys, keys, uniform_values({1, 600}), keys, keys},
              {{"is_causal", int64_t{1}}, {"left_window_size", int64_t{350}}});
}

TEST(Cut, LeavesTheBitsOfAProductWithAnEncodedWeight) {
  const Tensor weight =
      Tensor::from_values(Format::bf16, {1000, 1100}, uniform_values({1000, 1100}).to_tensor().values());
  ASSERT_NE(Array::encoded(weight).source(), nullptr);
  const auto expect_same = [&](const Node& node, std::vector<Array> operands, size_t place) {
    operands[place] = Array::encoded(weight);
    const Array in_panels = Context().evaluate(node, operands)[0];
    operands[place] = Array::from(weight);
    EXPECT_TRUE(have_same_bits(in_panels, Context().evaluate(node, operands)[0])) << node.op->name;
  };
  expect_same(node_of("MatMul"), {uniform_values({2, 3, 1000}), {}}, 1);
  expect_same(node_of("Gemm", {{"transB", int64_t{1}}}), {uniform_values({3, 1100}), {}, uniform_values({1000})}, 1);
  expect_same(node_of("Gather"), {{}, Array::of(Format::i64, {3}, std::vector<int64_t>{999, 0, 17})}, 0);
  expect_same(node_of("Transpose"), {{}}, 0);
}

// The plain twin of the walk in parts is the walk at once. Where no noise is drawn, their copies have the same bits.
TEST(Cut, LeavesTheCopiesOfAChain) {
  const NodeRounding rounding({.storage = Format::bf16, .accumulate = Format::f32}, {.is_data = true});
  const Grid grid = Grid::of(Format::bf16);
  const Ensemble x = Ensemble::rounded(uniform_values({600, 8}), grid, Seed().then(1));
  const Ensemble weight = Ensemble::rounded(uniform_values({8, 900}), grid, Seed().then(2));
  const Ensemble gain = Ensemble::rounded(uniform_values({900}), grid, Seed().then(3));
  const Node product = node_of("MatMul");
  const Node scaling = node_of("Mul");
  const auto chain = [&](const auto& run) {
    std::vector<Ensemble> operands = {x, weight};
    operands = {run({product, operands, rounding, Seed().then(4)})[0], gain};
    return run({scaling, operands, rounding, Seed().then(5)})[0];
  };
  const Ensemble in_parts = chain([](const NodeRun& run) { return run_in_parts(run, 1); });
  const Ensemble at_once = chain([](const NodeRun& run) { return run_rounded(run); });
  ASSERT_TRUE(in_parts.deferred);
  EXPECT_TRUE(have_same_bits(in_parts.exact, at_once.exact));
  for (int copy = 0; copy < kCopies; ++copy) EXPECT_TRUE(have_same_bits(in_parts.copy(copy), at_once.copy(copy)));
}

}  // namespace
}  // namespace ulpscope
