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
    } else if (!entry.is_plain_number) {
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

// The checkpoint's `config` dict. A missing key is not given upstream's default, which would drop a fourth layer.
class Config {
 public:
  explicit Config(const Trace& checkpoint) : checkpoint_(checkpoint) {}

  bool exists() const {
    const auto is_within = [](const auto& part) { return part.name.starts_with("config."); };
    return std::ranges::any_of(checkpoint_.entries, is_within) || std::ranges::any_of(checkpoint_.skipped, is_within);
  }

  std::optional<int64_t> find(std::string_view key) const {
    const std::vector<int64_t> numbers = list(key);
    require(numbers.size() <= 1, "{} in its config is not a whole number.", key);
    return numbers.empty() ? std::nullopt : std::optional(numbers[0]);
  }

  // The config gives either one kernel size for all layers, or a list with one for each.
  void check_kernels(std::string_view key, const std::vector<Layer>& layers) const {
    const std::vector<int64_t> sizes = list(key);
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
  std::vector<int64_t> list(std::string_view key) const {
    const std::string name = fmt::format("config.{}", key);
    const NamedTensor* entry = checkpoint_.find(name);
    require(entry != nullptr ? !is_float(entry->tensor.format()) && entry->tensor.size() <= kMostLayers
                             : std::ranges::count(checkpoint_.skipped, name, &Skipped::name) == 0,
            "{} in its config is not a whole number.", key);
    std::vector<int64_t> numbers(entry == nullptr ? 0 : entry->tensor.size());
    if (entry != nullptr) entry->tensor.read(0, numbers);
    return numbers;
  }

  const Trace& checkpoint_;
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

Network from_checkpoint(const Trace& checkpoint) {
  Network network = collect_layers(checkpoint);
  const Config config(checkpoint);
  apply_config(config, network);
  if (!config.exists())
    network.notes.emplace_back(
        "the checkpoint has no config, so the mip level is 0 unless --set mip_level says otherwise");
  return network;
}

}  // namespace

Network read_network(const std::string& path) {
  const Bytes contents = map_file(path);
  const bool is_pickled = is_torch_file(contents.text());
  const bool is_binary = contents.text().starts_with(kWeightFileMagic) || (!is_pickled && extension_of(path) == "bin");
  const Trace checkpoint = is_binary ? Trace() : load_source(path);
  Network network =
      with_context(path, [&] { return is_binary ? read_weight_file(contents) : from_checkpoint(checkpoint); });
  network.files = {path};
  return network;
}

}  // namespace ulpscope::cnn
