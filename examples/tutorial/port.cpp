// A port of model.py, with a bug for docs/tutorial.md to find.

#include <cmath>
#include <cstdio>
#include <fstream>
#include <vector>

namespace {

constexpr size_t kTokens = 21;
constexpr size_t kWidth = 48;
constexpr size_t kHidden = 160;

using Floats = std::vector<float>;

Floats read(std::istream& file, size_t count) {
  Floats values(count);
  file.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(count * sizeof(float)));
  return values;
}

Floats layer_norm(Floats x, std::istream& weights) {
  const Floats gain = read(weights, kWidth);
  const Floats bias = read(weights, kWidth);
  for (float* row = x.data(); row != x.data() + x.size(); row += kWidth) {
    float mean = 0;
    float variance = 0;
    for (size_t c = 0; c < kWidth; ++c) mean += row[c] / kWidth;
    for (size_t c = 0; c < kWidth; ++c) variance += (row[c] - mean) * (row[c] - mean) / kWidth;
    for (size_t c = 0; c < kWidth; ++c) row[c] = (row[c] - mean) / std::sqrt(variance + 1e-5F) * gain[c] + bias[c];
  }
  return x;
}

Floats linear(const Floats& x, size_t outputs, std::istream& weights) {
  const size_t inputs = x.size() / kTokens;
  const Floats matrix = read(weights, outputs * inputs);
  const Floats bias = read(weights, outputs);
  Floats y(kTokens * outputs);
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = bias[i % outputs];
    for (size_t k = 0; k < inputs; ++k) y[i] += x[i / outputs * inputs + k] * matrix[i % outputs * inputs + k];
  }
  return y;
}

Floats gelu(Floats x) {
  for (float& v : x) v = v / 2 * (1 + std::tanh(0.7978845608F * (v + 0.044715F * v * v * v)));
  return x;
}

}  // namespace

int main() {
  std::ifstream data("data.f32", std::ios::binary);
  data.exceptions(std::ios::failbit);
  Floats x = read(data, kTokens * kWidth);
  const Floats normed = layer_norm(x, data);
  const Floats hidden = gelu(linear(normed, kHidden, data));
  const Floats update = linear(hidden, kWidth, data);
  for (size_t i = 0; i < x.size(); ++i) x[i] += update[i];
  std::printf("y[0] = %.6f\n", x[0]);
}
