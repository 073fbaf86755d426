#include "models/swin/probes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "numeric/convert.h"

namespace ulpscope::swin {

Bytes codes_in(Format format, const Tensor& tensor) {
  if (tensor.format() == format) return tensor.codes();
  std::vector<std::byte> codes(tensor.size() * bytes_of(format));
  parallel_for(tensor.size(), 1 << 14, [&](int64_t begin, int64_t end) {
    std::vector<double> values(end - begin);
    tensor.read(begin, values);
    encode_array(values, format, &codes[begin * bytes_of(format)], {.saturate = format == Format::e4m3});
  });
  return Bytes::adopt(std::move(codes));
}

size_t LayerSink::index_of(Stage stage) const { return std::ranges::find(stages_, stage) - stages_.begin(); }

bool LayerSink::wants(Stage stage) const { return index_of(stage) < stages_.size() && sink_.wants(index_of(stage)); }

bool LayerSink::wants_any(Stage first, Stage last) const {
  return std::ranges::any_of(stages_, [&](Stage stage) { return stage >= first && stage <= last && wants(stage); });
}

Tensor LayerSink::pass(Stage stage, const Tensor& value) {
  const std::optional<Tensor> other = wants(stage) ? sink_.take(index_of(stage), value) : std::nullopt;
  replaced_[static_cast<size_t>(stage)] = other.has_value();
  return other.value_or(value);
}

Tile NanScoreCounter::pass(Stage stage, const Tile& value) {
  if (stage == Stage::scores) count += std::ranges::count_if(value.values(), [](double s) { return std::isnan(s); });
  return value;
}

Tile ShowingProbe::pass(Stage stage, const Tile& value) {
  next_.pass(stage, value);
  if (!layer_sink_.wants(stage)) return value;
  const Format format = row_of(stage).format;
  const Tensor chosen = layer_sink_.pass(stage, Tensor::from_values(format, shape_of(stage, value), value.values()));
  if (!layer_sink_.was_replaced(stage)) return value;
  const Tile other(value.rows(), value.columns());
  decode_array(codes_in(format, chosen).data(), format, other.values());
  return other;
}

void SteppingProbe::multiply(Stage stage, const Mma& mma, const Matrix& a, const Matrix& b, const Product& d) {
  if (steps_ == nullptr) return multiply_add(mma, a, b, d);
  const int64_t depth = kRun / bytes_of(mma.a);
  const Matrix sums{std::get<double*>(d.data), a.rows, b.columns, d.row_stride};
  const Tile before(a.rows, b.columns);
  for (int64_t k = 0; k < a.columns; k += depth) {
    const MmaStep step{layer_sink_.index_of(stage), a.block(0, a.rows, k, depth), b.block(k, depth, 0, b.columns),
                       before.matrix(), sums};
    for (int64_t i = 0; i < a.rows; ++i) std::ranges::copy(sums.row(i), before.row(i).begin());
    multiply_add(mma, step.a, step.b, d);
    (*steps_)(step);
  }
}

Shape ShowingProbe::shape_of(Stage stage, const Tile& value) const {
  if (stage == Stage::sum1 || stage == Stage::sum2) return {blocks_, kBlockTokens};
  if (stage >= Stage::scores && stage <= Stage::probabilities) {
    return {blocks_, heads_, kBlockWindows, kWindowTokens, kWindowTokens};
  }
  return {blocks_, value.rows() / blocks_, value.columns()};
}

}  // namespace ulpscope::swin
