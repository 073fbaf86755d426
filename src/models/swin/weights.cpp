#include "models/swin/weights.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "layout/builtin.h"
#include "layout/index_map.h"
#include "numeric/convert.h"

namespace ulpscope::swin {
namespace {

constexpr int64_t kBiasEntries = kWindowTokens * kWindowTokens;

IndexMap pair_order(int64_t channels) { return {builtin_layout("swin-pair"), {channels}}; }

// Takes the items of the buffer one after the other. They have no gaps between them.
class ItemReader {
 public:
  explicit ItemReader(Bytes buffer) : buffer_(std::move(buffer)) {}

  // Rows are stored in natural order, and columns in pair order.
  Tile matrix(int64_t rows, int64_t columns, std::string_view tiles = "swin-tiles") {
    const std::vector<int64_t> slots = IndexMap(builtin_layout(tiles), {rows, columns}).slots();
    const std::vector<int64_t> stored_column = pair_order(columns).slots();
    const std::vector<double> stored = take(Format::e4m3, rows * columns);
    const Tile result(rows, columns);
    for (int64_t k = 0; k < rows; ++k) {
      for (int64_t c = 0; c < columns; ++c) result.row(k)[c] = stored[slots[k * columns + stored_column[c]]];
    }
    return result;
  }

  Tile vector(int64_t length) { return halves(pair_order(length)); }
  Tile relative_bias() { return halves({builtin_layout("swin-bias"), {kWindowTokens, kWindowTokens}}); }

 private:
  Tile halves(const IndexMap& map) {
    const std::vector<double> stored = take(Format::f16, map.size());
    const Tile result(1, map.size());
    std::ranges::transform(map.slots(), result.values().begin(), [&](int64_t slot) { return stored[slot]; });
    return result;
  }

  std::vector<double> take(Format format, int64_t count) {
    const Bytes codes = buffer_.slice(position_, count * bytes_of(format));
    position_ += codes.size();
    std::vector<double> values(count);
    decode_array(codes.data(), format, values);
    return values;
  }

  Bytes buffer_;
  size_t position_ = 0;
};

void place(const Tile& part, const Tile& whole, int64_t row, int64_t column) {
  for (int64_t i = 0; i < part.rows(); ++i) std::ranges::copy(part.row(i), whole.row(row + i).begin() + column);
}

}  // namespace

int64_t weight_bytes(const Layer& layer) {
  const auto linear = [](int64_t inputs, int64_t outputs) { return inputs * outputs + 2 * outputs; };
  const int64_t c = layer.channels;
  const int64_t expand = layer.is_decoder() ? linear(layer.expand_inputs, kQuadrants * c) : 0;
  const int64_t gains = 2 * (2 * c);
  const int64_t attention =
      2 * c * layer.attention_width() + 2 * kBiasEntries * layer.heads + linear(layer.attention_width(), c);
  const int64_t mlp = linear(c, layer.mlp_width()) + linear(layer.mlp_width(), c);
  return expand + gains + attention + mlp + linear(kQuadrants * c, layer.merge_outputs);
}

Weights unpack_weights(const Layer& layer, const Bytes& buffer) {
  const int64_t c = layer.channels;
  Weights w{.wq = {c, layer.attention_width()},
            .wv = {c, layer.attention_width()},
            .relative_bias = {layer.heads, kBiasEntries},
            .wo = {layer.attention_width(), c},
            .w1 = {c, layer.mlp_width()},
            .b1 = {1, layer.mlp_width()},
            .w2 = {layer.mlp_width(), c}};
  ItemReader next(buffer);
  if (layer.is_decoder()) {
    w.we = next.matrix(layer.expand_inputs, kQuadrants * c);
    w.be = next.vector(kQuadrants * c);
  }
  w.g1 = next.vector(c);
  for (int64_t head = 0; head < layer.heads; ++head) {
    place(next.matrix(c, kRun, "swin-tiles-qv"), w.wq, 0, head * kRun);
    place(next.matrix(c, kRun, "swin-tiles-qv"), w.wv, 0, head * kRun);
    place(next.relative_bias(), w.relative_bias, head, 0);
    place(next.matrix(kRun, c), w.wo, head * kRun, 0);
  }
  w.bo = next.vector(c);
  w.g2 = next.vector(c);
  for (int64_t chunk = 0; chunk < layer.mlp_width() / kRun; ++chunk) {
    place(next.matrix(c, kRun), w.w1, 0, chunk * kRun);
    place(next.vector(kRun), w.b1, 0, chunk * kRun);
    place(next.matrix(kRun, c), w.w2, chunk * kRun, 0);
    if (chunk == 0) w.b2 = next.vector(c);
  }
  if (layer.merges()) {
    w.wm = next.matrix(kQuadrants * c, layer.merge_outputs);
    w.bm = next.vector(layer.merge_outputs);
  }
  return w;
}

}  // namespace ulpscope::swin
