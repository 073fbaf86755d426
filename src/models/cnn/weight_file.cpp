#include "models/cnn/weight_file.h"

#include <array>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "io/byte_reader.h"

namespace ulpscope::cnn {
namespace {

constexpr int64_t kHeaderBytes = 20;
constexpr int64_t kRecordBytes = 20;
constexpr int64_t kWeightBytes = 2;

Layer read_layer(ByteReader& records, const Bytes& data, size_t index) {
  const int64_t kernel = records.read<uint32_t>();
  const int64_t inputs = records.read<uint32_t>();
  const int64_t outputs = records.read<uint32_t>();
  const int64_t first = records.read<uint32_t>();
  const int64_t count = records.read<uint32_t>();
  const std::string name = fmt::format("layers.{}.weight", index);
  const Shape shape = {outputs, inputs, kernel, kernel};
  // The size is computed in f64, where a product of four fields cannot wrap around.
  const auto taps = static_cast<double>(kernel) * static_cast<double>(kernel);
  require(static_cast<double>(outputs) * static_cast<double>(inputs) * taps == static_cast<double>(count),
          "the record of layer {} counts {} weights, which is not the size of its shape {}. Is the file damaged?",
          index, count, shape_text(shape));
  const int64_t stored = std::ssize(data) / kWeightBytes;
  require(first + count <= stored, "the weights of layer {} end at {}, but the file has {}. Is the file damaged?",
          index, first + count, stored);
  return make_layer(name, Tensor(Format::f16, shape, data.slice(first * kWeightBytes, count * kWeightBytes)));
}

void append_fields(std::string& contents, std::initializer_list<int64_t> fields) {
  for (const int64_t field : fields) {
    const auto bytes = std::bit_cast<std::array<char, 4>>(static_cast<uint32_t>(field));
    contents.append(bytes.data(), bytes.size());
  }
}

// Returns the byte offset of a layer's weights in a written file. The layer after the last gives the file's size.
int64_t weight_file_offset(const Network& network, size_t layer) {
  int64_t offset = kHeaderBytes + std::ssize(network.layers) * kRecordBytes;
  for (size_t i = 0; i < layer; ++i) offset += network.layers[i].weights.size() * kWeightBytes;
  return offset;
}

}  // namespace

Network read_weight_file(const Bytes& contents) {
  ByteReader reader(contents.text());
  require(contents.text().starts_with(kWeightFileMagic), "a weight file starts with {}, and this one with {}.",
          quote(kWeightFileMagic), quote(contents.text().substr(0, kWeightFileMagic.size())));
  reader.take(kWeightFileMagic.size());
  const auto version = reader.read<uint32_t>();
  require(version == 1 || version == 2, "the weight file has version {}, and only 1 and 2 are known.", version);
  const int64_t layers = reader.read<uint32_t>();
  const int64_t total = reader.read<uint32_t>();
  Network network{.mip_level = version == 2 ? reader.read<uint32_t>() : 0};
  require(layers >= 1 && layers <= kMostLayers, "the header counts {} layers, but there may be 1 to {}.", layers,
          kMostLayers);
  require(network.mip_level <= kCoarsestMipLevel, "the header gives mip level {}, but the levels are 0 to {}.",
          network.mip_level, kCoarsestMipLevel);

  const int64_t start = static_cast<int64_t>(reader.position()) + layers * kRecordBytes;
  const int64_t length = start + (total + total % 2) * kWeightBytes;
  require(std::ssize(contents) == length, "{} layers with {} weights take {} bytes, but the file has {}. {}", layers,
          total, length, contents.size(), std::ssize(contents) < length ? "Was the copy cut short?" : "Is it damaged?");
  const Bytes data = contents.slice(start, total * kWeightBytes);
  for (int64_t i = 0; i < layers; ++i) network.layers.push_back(read_layer(reader, data, i));
  return network;
}

// Each layer has an even number of weights, so there is never a half word to pad.
std::string weight_file_contents(const Network& network) {
  const auto weights_before = [&](size_t layer) {
    return (weight_file_offset(network, layer) - weight_file_offset(network, 0)) / kWeightBytes;
  };
  std::string contents(kWeightFileMagic);
  append_fields(contents, {2, std::ssize(network.layers), weights_before(network.layers.size()), network.mip_level});
  for (size_t i = 0; i < network.layers.size(); ++i) {
    const Layer& layer = network.layers[i];
    append_fields(contents, {layer.kernel(), kInputChannels, kLayerChannels, weights_before(i), layer.weights.size()});
  }
  for (const Layer& layer : network.layers) contents += layer.f16_weights().codes().text();
  return contents;
}

}  // namespace ulpscope::cnn
