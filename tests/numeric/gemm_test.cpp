#include "numeric/gemm.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "base/parallel.h"
#include "support/testing.h"

namespace ulpscope {
namespace {

template <typename T>
std::vector<T> random_values(int64_t count, std::mt19937& random) {
  std::normal_distribution<T> normal;
  std::vector<T> values(count);
  for (T& value : values) value = normal(random);
  return values;
}

template <typename T>
Matrix view_of(const std::vector<T>& values, int64_t rows, int64_t columns, bool transposed) {
  return transposed ? Matrix{values.data(), columns, rows}.transposed() : Matrix{values.data(), rows, columns};
}

// Ragged sizes on both sides of every tile and block edge, into a result with padded rows.
template <typename A, typename B, typename C>
void expect_plain_bits() {
  std::mt19937 random(1);
  const int64_t sizes[][3] = {{1, 1, 1}, {0, 3, 2}, {3, 0, 2}, {6, 8, 64}, {7, 390, 33}, {13, 5, 401}, {50, 300, 170}};
  for (const auto& [m, k, n] : sizes) {
    const auto a_values = random_values<A>(m * k, random);
    const auto b_values = random_values<B>(k * n, random);
    const auto start = random_values<C>(m * (n + 3), random);
    const Matrix a = view_of(a_values, m, k, random() % 2 == 0);
    const Matrix b = view_of(b_values, k, n, random() % 2 == 0);
    const bool accumulate = random() % 2 == 0;
    auto expected = start;
    gemm_plain(a, b, {expected.data(), n + 3, accumulate});
    testing::for_each_simd_target([&, n = n] {
      for (const int threads : {1, 3}) {
        auto actual = start;
        with_threads(threads, [&] { gemm(a, b, {actual.data(), n + 3, accumulate}); });
        EXPECT_TRUE(actual == expected) << a.rows << " x " << a.columns << " x " << n << " on " << threads
                                        << " threads";
      }
    });
  }
}

TEST(Gemm, GivesThePlainLoopsBitsInF64) { expect_plain_bits<double, double, double>(); }
TEST(Gemm, GivesThePlainLoopsBitsInF32) { expect_plain_bits<float, float, float>(); }
TEST(Gemm, WidensOperands) { expect_plain_bits<float, float, double>(); }
TEST(Gemm, NarrowsOperands) { expect_plain_bits<double, double, float>(); }

TEST(Gemm, MultipliesAWorkedExample) {
  const std::vector<double> a = {1, 2, 3, 4, 5, 6};
  const std::vector<double> b = {7, 8, 9, 10, 11, 12};
  std::vector<double> c = {1000, 0, 0, 0};
  gemm({a.data(), 2, 3}, {b.data(), 3, 2}, {c.data(), 2, true});
  EXPECT_EQ(c, (std::vector<double>{1058, 64, 139, 154}));
}

}  // namespace
}  // namespace ulpscope
