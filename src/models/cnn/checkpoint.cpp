#include "models/cnn/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "io/names.h"
#include "io/source.h"
#include "io/torch.h"
#include "models/cnn/weight_file.h"

namespace ulpscope::cnn {
namespace {

constexpr std::string_view kStateDict = "model_state_dict.";
constexpr std::string_view kLayers = "layers.";

std::string weight_key(int64_t layer) { return fmt::format("{}{}.weight", kLayers, layer); }

// What stands before "layers." in the network's keys. DataParallel and torch.compile add names of their own, and a
// checkpoint may hold a second state dict, such as a moving average.
std::string find_prefix(const Trace& trace) {
  std::optional<std::string> prefix;
  for (const NamedTensor& entry : trace.entries) {
    const size_t at = ("." + entry.name).find(fmt::format(".{}", kLayers));
    if (at == std::string::npos) continue;
    if (entry.name.starts_with(kStateDict)) return entry.name.substr(0, at);
    if (!prefix) prefix = entry.name.substr(0, at);
  }
  if (!prefix) {
    fail("key {} is missing. The file holds {}. Is it a checkpoint of CNN v2?", quote(weight_key(0)),
         trace.entries.empty() ? "no tensors" : some_names(distinct_names(trace)));
  }
  return *prefix;
}

// The number in "layers.N.weight".
int64_t layer_of(std::string_view key) {
  int64_t layer = -1;
  std::from_chars(key.data() + kLayers.size(), key.data() + key.size(), layer);
  require(
      !key.ends_with(".bias"),
      "it has a bias, {}, which the shaders could not add. Train with bias=False: the constant feature supplies one.",
      quote(key));
  require(layer >= 0 && key == weight_key(layer), "it has a tensor {}, but a layer of CNN v2 has only a weight.",
          quote(key));
  require(layer < kMostLayers, "it has a tensor {}, but there may be at most {} layers.", quote(key), kMostLayers);
  return layer;
}

Network collect_layers(const Trace& trace) {
  const std::string prefix = find_prefix(trace);
  std::map<int64_t, Tensor> weights;
  std::vector<std::string> others;
  for (const NamedTensor& entry : trace.entries) {
    if (!entry.name.starts_with(prefix)) continue;
    const std::string key = entry.name.substr(prefix.size());
    if (key.starts_with(kLayers)) {
      weights.emplace(layer_of(key), entry.tensor);
    } else {
      others.push_back(key);
    }
  }
  Network network;
  for (const auto& [layer, tensor] : weights) {
    require(layer == std::ssize(network.layers), "key {} is missing, although there is a {}. Was it saved whole?",
            quote(weight_key(std::ssize(network.layers))), quote(weight_key(layer)));
    network.layers.push_back(make_layer(weight_key(layer), tensor));
  }
  if (!others.empty()) network.notes.push_back("left out tensors that belong to no layer: " + some_names(others));
  return network;
}

// The `config` dict. A key that it lacks claims nothing: upstream's defaults would drop a fourth layer.
class Config {
 public:
  explicit Config(const std::vector<TorchScalar>& scalars) : scalars_(scalars) {}

  std::optional<int64_t> find(std::string_view key) const {
    const auto found = std::ranges::find(scalars_, fmt::format("config.{}", key), &TorchScalar::name);
    if (found == scalars_.end()) return std::nullopt;
    require(found->integer.has_value(), "{} in its config is not a whole number.", key);
    return found->integer;
  }

  // One size for all layers, or a list with one for each.
  void check_kernels(std::string_view key, const std::vector<Layer>& layers) const {
    std::vector<int64_t> sizes;
    while (const auto size = find(fmt::format("{}.{}", key, sizes.size()))) sizes.push_back(*size);
    if (const auto size = find(key)) sizes = {*size};
    require(sizes.size() <= 1 || sizes.size() == layers.size(),
            "its config lists {} sizes in {}, but there are {} layers.", sizes.size(), key, layers.size());
    for (size_t i = 0; !sizes.empty() && i < layers.size(); ++i) {
      const int64_t size = sizes[i % sizes.size()];
      require(size == layers[i].kernel(), "its config says {} = {}, but {} has shape {}. Correct the config.", key,
              sizes.size() == 1 ? std::to_string(size) : shape_text(sizes), quote(layers[i].name),
              shape_text(layers[i].weights.shape()));
    }
  }

 private:
  const std::vector<TorchScalar>& scalars_;
};

void apply_config(const Config& config, Network& network) {
  const int64_t present = std::ssize(network.layers);
  const int64_t claimed = config.find("num_layers").value_or(present);
  require(claimed <= present, "key {} is missing, although its config says num_layers = {}. Was it saved whole?",
          quote(weight_key(present)), claimed);
  require(claimed == present, "its config says num_layers = {}, but the layers go up to {}. Correct the config.",
          claimed, quote(network.layers.back().name));
  for (const std::string_view key : {"kernel_size", "kernel_sizes"}) config.check_kernels(key, network.layers);
  network.mip_level = config.find("mip_level").value_or(0);
  require(network.mip_level >= 0 && network.mip_level <= kCoarsestMipLevel,
          "its config says mip_level = {}, but the levels are 0 to {}.", network.mip_level, kCoarsestMipLevel);
}

Network from_checkpoint(const TorchFile& file) {
  Network network = collect_layers(file.trace);
  apply_config(Config(file.scalars), network);
  if (std::ranges::none_of(file.scalars, [](const TorchScalar& value) { return value.name.starts_with("config."); }))
    network.notes.emplace_back(
        "the checkpoint has no config, so the mip level is 0 unless --set mip_level says otherwise");
  return network;
}

}  // namespace

Network read_network(const std::string& path) {
  const Bytes contents = map_file(path);
  const bool is_pickled = is_torch_file(contents.text());
  const bool is_binary = contents.text().starts_with(kWeightFileMagic) || (!is_pickled && extension_of(path) == "bin");
  const Trace bare = is_pickled || is_binary ? Trace() : load_source(path);
  Network network = with_context(path, [&] {
    if (is_binary) return read_weight_file(contents);
    return from_checkpoint(is_pickled ? read_torch_file_with_scalars(contents, path) : TorchFile{bare});
  });
  network.files = {path};
  return network;
}

}  // namespace ulpscope::cnn
