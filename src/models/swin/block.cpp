#include "models/swin/block.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "models/swin/grid.h"
#include "models/swin/reductions.h"
#include "numeric/convert.h"

namespace ulpscope::swin {
namespace {

// All these constants are exact in f16.
constexpr double kEpsilon = 0x1p-13;
constexpr double kScoreScale = 0.017181396484375;
constexpr double kScoreLimit = 0.55615234375;
constexpr double kP1 = 0.92724609375;
constexpr double kP0 = 1.375;
constexpr double kGeluA = 0.412109375;
constexpr double kGeluB = 0.0810546875;

// `sum` is a sum of squares and not a mean, so the gains are about sqrt(C) in size.
Tile norm(const Tile& x, const Tile& sum, const Tile& gain) { return q(x * (reciprocal_root(sum + kEpsilon) * gain)); }

// Calls body(token, part) for each token: its row, and its quadrant's part of the row of its cell.
template <typename Body>
void for_each_quadrant(const Tile& tokens, const Tile& cells, const Body& body) {
  for (int64_t cell = 0; cell < cells.rows(); ++cell) {
    for (int64_t quadrant = 0; quadrant < kQuadrants; ++quadrant) {
      const int64_t token = cell / kBlockCells * kBlockTokens + token_of(cell % kBlockCells, quadrant);
      body(tokens.row(token), cells.row(cell).subspan(quadrant * tokens.columns(), tokens.columns()));
    }
  }
}

// One head's work in one window.
struct HeadWindow {
  int64_t head;
  // `token` is the window's first row in Q, V and O. `query` is its first row in the scores, which are ordered by
  // block, head and window.
  int64_t token;
  int64_t query;

  HeadWindow(int64_t index, int64_t heads)
      : head(index / kBlockWindows % heads),
        token(index / kBlockWindows / heads * kBlockTokens + index % kBlockWindows * kWindowTokens),
        query(index * kWindowTokens) {}

  Matrix part_of(const Tile& tokens) const { return tokens.matrix().block(token, kWindowTokens, head * kRun, kRun); }
};

}  // namespace

Tile exponential(const Tile& scores) {
  const Tile t = clamp(scores * kScoreScale, kScoreLimit);
  const Tile p = fma(t, fma(-t, t, kP1), kP0);

  // p lies between 1 and 2. Its first five fraction bits become the exponent, and the last five the fraction.
  constexpr int kBitsOfOne = 0x3C00;
  constexpr uint16_t kNan = 0x7E00;
  std::vector<uint16_t> bits(p.values().size());
  encode_array(p.values(), Format::f16, reinterpret_cast<std::byte*>(bits.data()));
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = std::isnan(p.values()[i]) ? kNan : (bits[i] - kBitsOfOne) << 5;
  const Tile w(p.rows(), p.columns());
  decode_array(reinterpret_cast<const std::byte*>(bits.data()), Format::f16, w.values());
  return w;
}

Tile gelu(const Tile& z) {
  const Tile y = clamp(z, 2);
  return z * (0.5 + y * (kGeluA - kGeluB * abs(y)));
}

LayerKernel::LayerKernel(const Layer& sizes, Weights unpacked, const MatrixUnit& unit)
    : layer(sizes),
      weights(std::move(unpacked)),
      fp8_mma(select_mma(unit, kFp8Formats)),
      f16_mma(select_mma(unit, kF16Formats)),
      sum1(sum1_order(sizes.channels)),
      sum2(sum2_order(sizes.channels)),
      softmax_sum(softmax_order()) {}

Tile ThreadBlock::transform(const Tile& tokens) const {
  const Tile x0 = show(Stage::x0, tokens);
  const Tile sum1 = show(Stage::sum1, row_sums(x0 * x0, kernel_.sum1));
  const Tile h1 = show(Stage::h1, norm(x0, sum1, w_.g1));
  const Tile queries = show(Stage::queries, q(mm(Stage::queries, h1, w_.wq, 0)));
  const Tile values = show(Stage::values, mm(Stage::values, h1, w_.wv, 0));
  const Tile attended = show(Stage::attended, q(attend(queries, values)));
  const Tile x1 = show(Stage::x1, mm(Stage::x1, attended, w_.wo, x0 + w_.bo));

  const Tile sum2 = show(Stage::sum2, row_sums(x1 * x1, kernel_.sum2));
  const Tile h2 = show(Stage::h2, norm(x1, sum2, w_.g2));
  const Tile z = show(Stage::z, mm(Stage::z, h2, w_.w1, w_.b1));
  const Tile hidden = show(Stage::gelu, kernel_.quantised_gelu(z));
  const Tile x2 = show(Stage::x2, mm(Stage::x2, hidden, w_.w2, x1 + w_.b2));
  return show(Stage::out, q(x2));
}

// The queries are also the keys. No maximum is subtracted, and nothing is masked.
Tile ThreadBlock::attend(const Tile& queries, const Tile& values) const {
  const int64_t heads = kernel_.layer.heads;
  const int64_t windows = queries.rows() / kWindowTokens * heads;

  const Tile scores(windows * kWindowTokens, kWindowTokens);
  for (int64_t index = 0; index < windows; ++index) {
    const HeadWindow window(index, heads);
    std::ranges::copy(w_.relative_bias.row(window.head), scores.row(window.query).begin());
    const Matrix own = window.part_of(queries);
    probe_.multiply(Stage::scores, kernel_.fp8_mma, own, own.transposed(), scores.sums_at(window.query, 0));
  }
  const Tile w = show(Stage::exponentials, kernel_.exponential(show(Stage::scores, scores)));
  const Tile p = show(Stage::probabilities, w * reciprocal(row_sums(w, kernel_.softmax_sum)));

  const Tile result = Tile(0).expanded(values.rows(), values.columns());
  for (int64_t index = 0; index < windows; ++index) {
    const HeadWindow window(index, heads);
    probe_.multiply(Stage::attended, kernel_.f16_mma, p.matrix().block(window.query, kWindowTokens, 0, kWindowTokens),
                    window.part_of(values), result.sums_at(window.token, window.head * kRun));
  }
  return result;
}

Tile ThreadBlock::expand(const Tile& cells, const Tile& skip) const {
  const Tile y = show(Stage::expand_acc, mm(Stage::expand_acc, cells, w_.we, w_.be));
  const Tile tokens(skip.rows(), skip.columns());
  for_each_quadrant(tokens, y, [](auto token, auto part) { std::ranges::copy(part, token.begin()); });
  return q(tokens) + skip;
}

Tile ThreadBlock::merge(const Tile& out) const {
  const Tile cells(out.rows() / kQuadrants, out.columns() * kQuadrants);
  for_each_quadrant(out, cells, [](auto token, auto part) { std::ranges::copy(token, part.begin()); });
  return show(Stage::merge_acc, mm(Stage::merge_acc, show(Stage::merge_in, cells), w_.wm, w_.bm));
}

// A chain of fp8 MMAs along K. It rounds after each 32 terms: once for each head in x1, and for each chunk in x2.
Tile ThreadBlock::mm(Stage stage, const Tile& a, const Tile& b, const Tile& start) const {
  const Tile sums = start.expanded(a.rows(), b.columns());
  probe_.multiply(stage, kernel_.fp8_mma, a.matrix(), b.matrix(), sums.sums_at(0, 0));
  return sums;
}

}  // namespace ulpscope::swin
