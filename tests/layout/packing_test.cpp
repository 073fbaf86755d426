#include "layout/packing.h"

#include <random>

#include "layout/builtin.h"
#include "layout/codes.h"
#include "layout/digits.h"
#include "layout/index_map.h"
#include "layout/infer.h"
#include "layout/w2a8_kernels.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

Tensor random_integers(Format format, const Shape& shape, IntegerRange range, unsigned seed = 1) {
  std::mt19937 generator(seed);
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = range.low + static_cast<int>(generator() % (range.high - range.low + 1));
  return Tensor::from_values(format, shape, values);
}

TEST(W2a8Kernels, PackAndUnpackAsTheDescriptionDoes) {
  const Layout& fast = builtin_layout("bitnet-w2a8");
  Layout general = fast;
  general.order[0] += ' ';  // The same layout, no longer recognised.
  const Tensor weights = random_integers(Format::i8, {2, 48, 224}, {-2, 1});
  const Tensor expected = pack(general, weights).tensor;
  testing::for_each_simd_target([&] {
    std::vector<std::byte> packed(expected.size());
    EXPECT_TRUE(w2a8::pack(weights.codes().data(), 96, 224, packed.data()));
    EXPECT_EQ(Bytes::adopt(packed).text(), expected.codes().text());
    EXPECT_EQ(unpack(fast, expected, weights.shape()).codes().text(), weights.codes().text());
    for (const int wrong : {2, -3, 126, -128}) {
      std::vector<std::byte> spoiled(16 * 32);
      spoiled.back() = static_cast<std::byte>(wrong);
      EXPECT_FALSE(w2a8::pack(spoiled.data(), 16, 32, packed.data()));
    }
  });
}

template <int64_t kColumns>
void expect_exact_sums() {
  constexpr int64_t kRows = 32;
  for (const auto& [weight_range, input_range] :
       {std::pair<IntegerRange, IntegerRange>{{-2, 1}, {-128, 127}}, {{1, 1}, {-128, -128}}, {{1, 1}, {127, 127}}}) {
    const Tensor weights = random_integers(Format::i8, {kRows, kColumns}, weight_range);
    const std::vector<double> w = weights.values();
    const std::vector<double> x = random_integers(Format::i8, {kColumns}, input_range, 2).values();
    std::vector<int32_t> expected(kRows);
    for (int64_t i = 0; i < kRows * kColumns; ++i) expected[i / kColumns] += static_cast<int>(w[i] * x[i % kColumns]);
    const Bytes packed = pack(builtin_layout("bitnet-w2a8"), weights).tensor.codes();
    const std::vector<int8_t> activations(x.begin(), x.end());
    testing::for_each_simd_target([&] {
      std::vector<int32_t> sums(kRows, -1);
      w2a8::multiply(packed.data(), kRows, kColumns, activations.data(), sums.data());
      EXPECT_EQ(sums, expected);
    });
  }
}

// Short and long rows may take different kernels.
TEST(W2a8Kernels, SumExactlyEvenAtTheExtremes) {
  expect_exact_sums<7 * 32>();
  expect_exact_sums<13 * 32>();
}

// The search itself has no list of layouts. Block scales break up the codes, so those are packed without them.
TEST(InferLayout, RecoversEveryBuiltInFromOneExample) {
  for (Layout layout : builtin_layouts()) {
    SCOPED_TRACE(layout.name);
    if (layout.scale != LayoutScale::tail) layout.scale = LayoutScale::none;
    Shape shape = tile_shape(layout);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (layout.axes[axis].find('*') != std::string::npos) shape[axis] *= axis == 0 ? 6 : 15;
    }
    const Tensor plain =
        random_integers(Format::i8, shape, layout.bits > 0 ? value_range(layout) : IntegerRange{-9, 9});
    const PackingExample example = {plain, pack(layout, plain).tensor};
    const std::optional<InferredLayout> found = infer_layout({&example, 1});
    ASSERT_TRUE(found.has_value());
    EXPECT_FALSE(found->ambiguous);
    EXPECT_EQ(IndexMap(found->layout, shape).slots(), IndexMap(layout, shape).slots());
    EXPECT_EQ(found->layout.bits, layout.bits);
    EXPECT_EQ(found->layout.offset, layout.offset);
  }
}

}  // namespace
}  // namespace ulpscope
