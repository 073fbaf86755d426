// A port of model.onnx, written as one might for a device: weights and activations in f16, sums in f32. Its only
// tie to ulpscope is dump.h, which writes its stages if ULPSCOPE_DUMP names a place for them.
//
//   ULPSCOPE_DUMP=port.ulpdump demo_port MODEL_FOLDER [--bug]

#include <ulpscope/dump.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr size_t kTokens = 24;
constexpr size_t kWidth = 32;
constexpr size_t kHeadWidth = 8;
constexpr size_t kHidden = 64;
constexpr int kLayers = 2;

// One row for each token.
using Rows = std::vector<float>;

// The nearest f16, held in a float.
float half(float x) {
  const int last_place = std::max(std::ilogb(x), -14) - 10;
  return std::ldexp(std::nearbyint(std::ldexp(x, -last_place)), last_place);
}

class Reader {
 public:
  explicit Reader(const std::string& path) : file_(path, std::ios::binary) { file_.exceptions(std::ios::failbit); }

  std::vector<float> next(size_t count) {
    std::vector<float> values(count);
    file_.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(count * sizeof(float)));
    std::ranges::transform(values, values.begin(), half);
    return values;
  }

 private:
  std::ifstream file_;
};

Rows linear(const Rows& x, size_t outputs, Reader& weights) {
  const size_t inputs = x.size() / kTokens;
  const auto matrix = weights.next(outputs * inputs);
  const auto bias = weights.next(outputs);
  Rows y(kTokens * outputs);
  for (size_t i = 0; i < y.size(); ++i) {
    float sum = bias[i % outputs];
    for (size_t k = 0; k < inputs; ++k) sum += x[i / outputs * inputs + k] * matrix[i % outputs * inputs + k];
    y[i] = half(sum);
  }
  return y;
}

Rows layer_norm(Rows x, Reader& weights) {
  const auto gain = weights.next(kWidth);
  const auto bias = weights.next(kWidth);
  for (float* row = x.data(); row != x.data() + x.size(); row += kWidth) {
    float mean = 0;
    float variance = 0;
    for (size_t c = 0; c < kWidth; ++c) mean += row[c] / kWidth;
    for (size_t c = 0; c < kWidth; ++c) variance += (row[c] - mean) * (row[c] - mean) / kWidth;
    for (size_t c = 0; c < kWidth; ++c)
      row[c] = half((row[c] - mean) / std::sqrt(variance + 1e-5F) * gain[c] + bias[c]);
  }
  return x;
}

// Fused, with an online softmax: the scores are never stored, so it rounds in other places than the model does.
Rows attention(const Rows& q, const Rows& k, const Rows& v, float scale) {
  Rows y(q.size());
  for (size_t query = 0; query < y.size(); query += kHeadWidth) {
    float* mixed = y.data() + query;
    float largest = -INFINITY;
    float total = 0;
    for (size_t key = query % kWidth; key < k.size(); key += kWidth) {
      float score = 0;
      for (size_t c = 0; c < kHeadWidth; ++c) score += q[query + c] * k[key + c] * scale;
      const float fade = std::exp(largest - std::max(largest, score));
      largest = std::max(largest, score);
      const float share = std::exp(score - largest);
      total = total * fade + share;
      for (size_t c = 0; c < kHeadWidth; ++c) mixed[c] = mixed[c] * fade + share * v[key + c];
    }
    for (size_t c = 0; c < kHeadWidth; ++c) mixed[c] = half(mixed[c] / total);
  }
  return y;
}

Rows gelu(Rows x) {
  for (float& value : x) value = half(value * (1 + std::erf(value / std::sqrt(2.0F))) / 2);
  return x;
}

Rows add(Rows x, const Rows& y) {
  for (size_t i = 0; i < x.size(); ++i) x[i] = half(x[i] + y[i]);
  return x;
}

Rows dump(const std::string& stage, Rows values) {
  ULPSCOPE_DUMP(stage.c_str(), ULPSCOPE_F32, values.data(), kTokens, values.size() / kTokens);
  return values;
}

void run(const std::string& model_folder, bool has_bug) {
  Reader weights(model_folder + "/weights.f32");
  Rows x = Reader(model_folder + "/input.f32").next(kTokens * kWidth);
  for (int layer = 0; layer < kLayers; ++layer) {
    const std::string name = "layers." + std::to_string(layer);
    const Rows normed = dump(name + ".norm1", layer_norm(x, weights));
    const Rows q = linear(normed, kWidth, weights);
    const Rows k = linear(normed, kWidth, weights);
    const Rows v = linear(normed, kWidth, weights);
    // The planted bug: the second layer's scale comes from the model's width, and not from a head's.
    const float scale = 1 / std::sqrt(static_cast<float>(has_bug && layer == 1 ? kWidth : kHeadWidth));
    const Rows attended = dump(name + ".attention", attention(q, k, v, scale));
    x = dump(name + ".residual", add(std::move(x), linear(attended, kWidth, weights)));
    const Rows hidden = dump(name + ".gelu", gelu(linear(layer_norm(x, weights), kHidden, weights)));
    x = dump(name, add(std::move(x), linear(hidden, kWidth, weights)));
  }
  dump("output", layer_norm(x, weights));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool has_bug = arguments.size() == 2 && arguments[1] == "--bug";
  if (arguments.size() != 1 && !has_bug) {
    std::fputs("usage: demo_port MODEL_FOLDER [--bug]\n", stderr);
    return 2;
  }
  run(arguments[0], has_bug);
} catch (const std::exception& error) {
  std::fprintf(stderr, "demo_port: cannot read the model's folder (%s)\n", error.what());
  return 2;
}
