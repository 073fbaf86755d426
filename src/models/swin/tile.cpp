#include "models/swin/tile.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/buffer.h"
#include "models/swin/tile_kernels.h"
#include "numeric/convert.h"
#include "numeric/mma/gemm.h"

namespace ulpscope::swin {
namespace {

// `function` is computed in f64, and then rounded.
template <typename Function>
Tile rounded_map(const Tile& x, const Function& function) {
  const Tile result(x.rows(), x.columns());
  std::ranges::transform(x.values(), result.values().begin(), function);
  round_array(result.values(), Format::f16, result.values());
  return result;
}

}  // namespace

Tile::Tile(int64_t rows, int64_t columns)
    : values_(std::reinterpret_pointer_cast<double>(allocate_buffer((rows * columns + kTileSlack) * sizeof(double)))),
      rows_(rows),
      columns_(columns) {}

Tile::Tile(double value) : Tile(1, 1) { values()[0] = value; }

// Multiplying by 1 or adding -0 changes no value, not even the sign of a zero.
Tile operator+(const Tile& a, const Tile& b) { return fma(a, 1, b); }
Tile operator-(const Tile& a, const Tile& b) { return fma(b, -1, a); }
Tile operator*(const Tile& a, const Tile& b) { return fma(a, b, -0.0); }
Tile operator-(const Tile& x) { return x * -1; }

Tile reciprocal(const Tile& x) {
  return rounded_map(x, [](double value) { return 1 / value; });
}

Tile reciprocal_root(const Tile& x) {
  return rounded_map(x, [](double value) { return 1 / std::sqrt(value); });
}

Tabulated::Tabulated(FunctionRef<Tile(const Tile&)> function) {
  std::vector<uint16_t> codes(1 << 16);
  std::iota(codes.begin(), codes.end(), 0);
  const Tile every_value(1, std::ssize(codes));
  decode_array(reinterpret_cast<const std::byte*>(codes.data()), Format::f16, every_value.values());
  const Tile results = function(every_value);
  table_.assign(results.values().begin(), results.values().end());
}

void multiply_add(const Mma& mma, const Matrix& a, const Matrix& b, const Product& d) {
  if (mma.path->evidence == Confirmation::ideal) return multiply_add_in_f64(mma.path->block, a, b, d);
  mma_gemm(mma, a, b, d);
}

}  // namespace ulpscope::swin
