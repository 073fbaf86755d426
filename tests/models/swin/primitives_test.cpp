// Against tables that d4r's NumPy model wrote.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <vector>

#include "io/file.h"
#include "io/source.h"
#include "models/swin/block.h"
#include "numeric/rounding.h"
#include "support/samples.h"
#include "support/testing.h"
#include "tensor/exact_model.h"

namespace ulpscope::swin {
namespace {

using testing::same_bits;

std::vector<double> values_of(const Tile& tile) { return {tile.values().begin(), tile.values().end()}; }

class SwinPrimitives : public ::testing::Test {
 protected:
  void SetUp() override {
    const std::string path = ULPSCOPE_SHARED_DATA "/swin-fp8/primitives.npz";
    if (!path_exists(path)) {
      ASSERT_EQ(std::getenv("CI"), nullptr) << "the shared test data is not beside the checkout";
      GTEST_SKIP() << "the shared test data is not beside the checkout";
    }
    tables_ = load_source(path);
    for (int code = 0; code < 65536; ++code) every_half_.values()[code] = decode(code, Format::f16);
  }

  std::vector<double> table(const char* name, Format format = Format::f16) const {
    return as_codes_of(format, tables_.find(name)->tensor).values();
  }

  Trace tables_;
  Tile every_half_{256, 256};
};

TEST_F(SwinPrimitives, QuantisationGeluAndTheExponentialMatchOnEveryHalf) {
  std::vector<double> exponentials = table("exp");
  for (size_t i = 0; i < exponentials.size(); ++i) {
    if (std::isnan(every_half_.values()[i])) exponentials[i] = NAN;
  }
  testing::for_each_simd_target([&] {
    EXPECT_TRUE(same_bits(values_of(q(every_half_)), table("q8", Format::e4m3), true));
    EXPECT_TRUE(same_bits(values_of(gelu(every_half_)), table("gelu"), true));
    EXPECT_TRUE(same_bits(values_of(exponential(every_half_)), exponentials, true));
  });
}

// Gives each of four heads one recorded window, four times over, and keeps what attention makes of it.
class WindowProbe : public BlockProbe {
 public:
  Tile pass(Stage stage, const Tile& value) override {
    if (const auto given = windows.find(stage); given != windows.end()) {
      for (int64_t i = 0; i < std::ssize(value.values()); ++i) {
        value.values()[i] = given->second[(i / 32 % 4 * 16 + i / 128 % 16) * 32 + i % 32];
      }
    }
    seen[stage] = value;
    return value;
  }

  void multiply(Stage stage, const Mma& mma, const Matrix& a, const Matrix& b, const Product& d) override {
    BlockProbe::multiply(stage, mma, a, b, d);
    if (stage != Stage::attended || products_++ % 4 != 0) return;
    for (int i = 0; i < 16 * 32; ++i) unquantised.push_back(d.at(i / 32, i % 32));
  }

  std::map<Stage, std::vector<double>> windows;
  std::map<Stage, Tile> seen;
  std::vector<double> unquantised;

 private:
  int products_ = 0;
};

// Of a tile that is ordered by head and window.
std::vector<double> first_windows(const Tile& tile) {
  const auto size = std::ssize(tile.values()) / 16;
  std::vector<double> values;
  for (int head = 0; head < 4; ++head) {
    std::ranges::copy(tile.values().subspan(4 * head * size, size), std::back_inserter(values));
  }
  return values;
}

TEST_F(SwinPrimitives, AttentionMatchesInEveryStep) {
  const Layer layer{.channels = 128, .heads = 4};
  const Weights weights = unpack_weights(layer, Bytes::adopt(std::vector<std::byte>(weight_bytes(layer))));
  std::ranges::copy(table("att_bias"), weights.relative_bias.values().begin());
  const LayerKernel kernel(layer, weights, parse_unit("exact"));
  testing::for_each_simd_target([&] {
    WindowProbe probe;
    probe.windows = {{Stage::queries, table("att_q", Format::e4m3)}, {Stage::values, table("att_v")}};
    ThreadBlock(kernel, probe).transform(Tile(0).expanded(64, 128));
    const Tile w = probe.seen[Stage::exponentials];
    EXPECT_TRUE(same_bits(first_windows(probe.seen[Stage::scores]), table("att_s")));
    EXPECT_TRUE(same_bits(first_windows(w), table("att_w")));
    EXPECT_TRUE(same_bits(first_windows(row_sums(w, kernel.softmax_sum)), table("att_sum")));
    EXPECT_TRUE(same_bits(probe.unquantised, table("att_out")));
  });
}

}  // namespace
}  // namespace ulpscope::swin
