#include "layout/index_map.h"

#include <gmock/gmock.h>

#include "layout/builtin.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

using ::testing::ElementsAre;
using testing::fails_with;

// The formulas below are those of each layout's own documentation, not derived from our digits.
template <typename Formula>
void expect_slots(std::string_view name, int64_t rows, int64_t columns, const Formula& formula) {
  const IndexMap map(builtin_layout(name), {rows, columns});
  const std::vector<int64_t> slots = map.slots();
  for (int64_t i = 0; i < rows * columns; ++i) {
    ASSERT_EQ(map.slot({i / columns, i % columns}), formula(i / columns, i % columns)) << name << " at " << i;
    ASSERT_EQ(slots[i], map.slot_of(i)) << name << " at " << i;
  }
}

TEST(IndexMap, SwinLayoutsFollowTheirFormulas) {
  expect_slots("swin-pair", 3, 96, [](int64_t row, int64_t c) {
    return 96 * row + 32 * (c / 32) + 16 * (c % 4 / 2) + 2 * (c % 32 / 4) + c % 2;
  });
  const auto tiles = [](int64_t k_stride, int64_t n_stride) {
    return [=](int64_t k, int64_t n) {
      return k_stride * (k / 32) + n_stride * (n / 16) + 64 * (n % 8) + 16 * (k % 16 / 4) + 8 * (n / 8 % 2) +
             4 * (k % 32 / 16) + k % 4;
    };
  };
  expect_slots("swin-tiles", 96, 48, tiles(512, 16 * 96));
  expect_slots("swin-tiles-qv", 96, 32, tiles(1024, 512));
  expect_slots("swin-bias", 16, 16,
               [](int64_t i, int64_t j) { return 8 * (4 * (i % 8) + j % 8 / 2) + 2 * (i / 8 + 2 * (j / 8)) + j % 2; });
}

TEST(IndexMap, FragmentsHoldWhatEachLaneExpects) {
  for (const int64_t per_register : {4, 2}) {
    const int64_t depth = 8 * per_register;
    const IndexMap a(builtin_layout(fmt::format("mma-m16n8k{}-a", depth)), {16, depth});
    const IndexMap b(builtin_layout(fmt::format("mma-m16n8k{}-b", depth)), {depth, 8});
    EXPECT_THAT(a.stored_shape(), ElementsAre(32, 4 * per_register));
    for (int64_t slot = 0; slot < a.size(); ++slot) {
      const int64_t lane = slot / (4 * per_register);
      const int64_t r = slot / per_register % 4;
      const int64_t k = per_register * (lane % 4) + slot % per_register;
      EXPECT_EQ(a.slot({lane / 4 + 8 * (r % 2), k + depth / 2 * (r / 2)}), slot);
      if (r >= 2) continue;
      EXPECT_EQ(b.slot({k + depth / 2 * r, lane / 4}), slot - lane * 2 * per_register);
    }
  }
  const std::vector<int64_t> c = IndexMap(builtin_layout("mma-m16n8-c"), {16, 8}).sources();
  for (int64_t slot = 0; slot < 128; ++slot) {
    const int64_t lane = slot / 4;
    EXPECT_EQ(c[slot], 8 * (lane / 4 + 8 * (slot / 2 % 2)) + 2 * (lane % 4) + slot % 2);
  }
}

TEST(IndexMap, SwizzlesAndStridesPlaceDigits) {
  const Layout swizzled = {.axes = {"row:*", "chunk:2"}, .order = {"row chunk"}, .swizzles = {"chunk ^= row"}};
  EXPECT_THAT(IndexMap(swizzled, {3, 2}).slots(), ElementsAre(0, 1, 3, 2, 4, 5));
  const Layout strided = {.axes = {"row:*", "column:2"}, .strides = {{"row", 3}, {"column", -1}}};
  EXPECT_THAT(IndexMap(strided, {2, 2}).sources(), ElementsAre(1, 0, -1, 3, 2));
}

TEST(IndexMap, RefusesAShapeWithPartOfATile) {
  EXPECT_TRUE(fails_with("whole tiles of [16, 32]", [] { IndexMap(builtin_layout("bitnet-w2a8"), {16, 33}); }));
  EXPECT_TRUE(fails_with("at most 16", [] { IndexMap(builtin_layout("mma-m16n8-c"), {32, 8}); }));
}

}  // namespace
}  // namespace ulpscope
