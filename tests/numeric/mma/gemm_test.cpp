#include "numeric/mma/gemm.h"

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "support/samples.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

using testing::Mix;
using testing::Samples;

// Every datapath with each of its results, once. Mixed operands pair a datapath's first format with each other one.
std::vector<std::pair<std::string, Mma>> distinct_mmas() {
  std::vector<std::pair<std::string, Mma>> all;
  for (const MatrixUnit& unit : matrix_units()) {
    for (const Datapath& path : unit.datapaths) {
      for (const Format b : path.operands) {
        for (const Format result : {Format::f64, Format::f32, Format::f16}) {
          const Format a = bytes_of(b) == 1 ? path.operands[0] : b;
          const auto mma = find_mma(unit, {a, b, result, path.scales});
          const auto same = [&](const auto& known) {
            const Mma& other = known.second;
            return other.a == a && other.b == b && other.result == result && other.scales == path.scales &&
                   other.path->rule == path.rule && other.path->block == path.block &&
                   other.path->kept_bits == path.kept_bits &&
                   other.path->swaps_middle_blocks == path.swaps_middle_blocks;
          };
          if (!mma || std::ranges::any_of(all, same)) continue;
          all.emplace_back(fmt::format("{}: {} into {}", unit.name, operands_text(*mma), name_of(result)), *mma);
        }
      }
    }
  }
  return all;
}

void expect_twins_agree(const Mma& mma, Mix mix, int64_t m, int64_t k, int64_t n, Samples& samples) {
  SCOPED_TRACE(fmt::format("{} x {} x {}", m, k, n));
  std::vector<double> a = samples.values(mma.a, mix, m * k);
  std::vector<double> b = samples.values(mma.b, mix, k * n);
  if (mix == Mix::cancelling) samples.make_cancel(a, b, m, k, n);
  // Either operand may lie in memory as its transpose.
  const bool transposed = mix != Mix::cancelling && samples.below(2) == 0;
  const Matrix left = transposed ? Matrix{a.data(), k, m}.transposed() : Matrix{a.data(), m, k};
  const Matrix right = transposed ? Matrix{b.data(), n, k}.transposed() : Matrix{b.data(), k, n};
  const int64_t blocks = mma.scales ? (k + mma.scales->block - 1) / mma.scales->block : 0;
  std::vector<double> factors = samples.values(mma.scales ? mma.scales->format : mma.a, mix, (m + n) * blocks, true);
  const ScaleMatrices scales = {{factors.data(), m, blocks}, {factors.data() + m * blocks, blocks, n}};
  const std::vector<double> c = samples.values(mma.result, mix, m * (n + 1));
  const bool accumulate = samples.below(4) != 0;

  std::vector<double> expected = c;
  mma_gemm_plain(mma, left, right, {expected.data(), n + 1, accumulate}, scales);
  testing::for_each_simd_target([&] {
    std::vector<double> d = c;
    mma_gemm(mma, left, right, {d.data(), n + 1, accumulate}, scales);
    EXPECT_TRUE(testing::same_bits(d, expected));
  });
}

class MmaGemm : public ::testing::TestWithParam<Mix> {};

TEST_P(MmaGemm, HasTheBitsOfThePlainModel) {
  Samples samples(static_cast<int>(GetParam()));
  for (const auto& [name, mma] : distinct_mmas()) {
    SCOPED_TRACE(name);
    // A late block can hide what an early one got wrong, so most sums are short.
    for (const int longest : {4, 20, 70}) {
      expect_twins_agree(mma, GetParam(), 1 + samples.below(9), 1 + samples.below(longest), 1 + samples.below(70),
                         samples);
    }
    expect_twins_agree(mma, GetParam(), 1 + samples.below(40), 200 + samples.below(150), 1 + samples.below(3), samples);
  }
}

INSTANTIATE_TEST_SUITE_P(, MmaGemm, ::testing::ValuesIn(testing::kMixes));

TEST(MmaGemmSizes, PatchesAndThreadsLeaveNoSeams) {
  Samples samples(1);
  for (const char* unit : {"hopper", "rdna4"}) {
    for (const int threads : {1, 3}) {
      with_threads(threads, [&] {
        const Mma mma = select_mma(parse_unit(unit), {});
        expect_twins_agree(mma, Mix::ordinary, 66, 9, 530, samples);
        expect_twins_agree(mma, Mix::ordinary, 530, 9, 66, samples);
      });
    }
  }
}

TEST(MmaGemmSizes, EmptyProductsLeaveC) {
  Samples samples(2);
  const Mma mma = select_mma(parse_unit("hopper"), {});
  expect_twins_agree(mma, Mix::special, 3, 0, 5, samples);
  expect_twins_agree(mma, Mix::special, 0, 4, 5, samples);
  expect_twins_agree(mma, Mix::special, 3, 4, 0, samples);
}

}  // namespace
}  // namespace ulpscope
