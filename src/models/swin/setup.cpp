#include "models/swin/setup.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "io/source.h"
#include "models/settings.h"
#include "models/swin/capture.h"
#include "models/swin/weights.h"
#include "tensor/exact_model.h"

namespace ulpscope::swin {
namespace {

// The entries of a `config` tensor, and the keys that replace them.
enum Size : uint8_t { kC, kNH, kNPM, kCIN, kW, kH, kSx, kSy };
constexpr auto kSizeKeys = std::to_array<std::string_view>({"C", "NH", "NPM", "CIN", "W", "H", "sx", "sy"});
using Sizes = std::array<std::optional<int64_t>, kSizeKeys.size()>;

constexpr int64_t kMaxHeads = 16;
constexpr int64_t kMaxWidth = 512;

std::vector<int64_t> whole_numbers(const Tensor& tensor, std::string_view name) {
  std::vector<int64_t> numbers;
  for (const double value : tensor.values()) {
    require(value >= 0 && value <= kMaxSide && value == std::floor(value),
            "{} holds {}, which is not a whole number from 0 to {}.", name, value, kMaxSide);
    numbers.push_back(static_cast<int64_t>(value));
  }
  return numbers;
}

std::vector<Point> in_pairs(const std::vector<int64_t>& numbers) {
  std::vector<Point> blocks;
  for (size_t i = 0; i < numbers.size(); i += 2) blocks.push_back({numbers[i], numbers[i + 1]});
  return blocks;
}

void apply_settings(const Settings& settings, Sizes& sizes) {
  if (const auto name = settings.text("layer")) {
    const auto* found = std::ranges::find(kLayers, *name, &NamedLayer::name);
    require(found != kLayers.end(), "--set layer: {} is none of enc1, enc2, enc3, dec2, dec1.", quote(*name));
    const auto [channels, heads, merge_outputs, expand_inputs] = found->layer;
    std::ranges::copy(std::array{channels, heads, merge_outputs, expand_inputs}, sizes.begin());
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (const auto size = settings.integer(kSizeKeys[i], 0, kMaxSide)) sizes[i] = size;
  }
}

std::string layer_hint(int64_t bytes) {
  const auto* found = std::ranges::find(kLayers, bytes, [](const NamedLayer& row) { return weight_bytes(row.layer); });
  if (found == kLayers.end()) return "Name the layer, as in --set layer=enc2, or set C, NH, NPM and CIN.";
  return fmt::format("The size of the weights is that of --set layer={}.", found->name);
}

Layer layer_of(const Sizes& sizes, int64_t bytes_of_weights) {
  require(sizes[kC] && sizes[kNH], "it does not say which layer it is. {}", layer_hint(bytes_of_weights));
  const Layer layer{*sizes[kC], *sizes[kNH], sizes[kNPM].value_or(0), sizes[kCIN].value_or(0)};
  require(layer.channels == 64 || layer.channels == 96 || layer.channels == 128,
          "C is {}, but the reduction trees are defined only for 64, 96 and 128.", layer.channels);
  require(layer.heads >= 1 && layer.heads <= kMaxHeads, "NH is {}, but it must be from 1 to {}.", layer.heads,
          kMaxHeads);
  for (const Size key : {kNPM, kCIN}) {
    const int64_t width = sizes[key].value_or(0);
    require(width % kRun == 0 && width <= kMaxWidth, "{} is {}, but it must be a multiple of {} from 0 to {}.",
            kSizeKeys[key], width, kRun, kMaxWidth);
  }
  return layer;
}

LayerSetup read_capture(const std::string& folder, const Settings& settings) {
  using Pointer = Capture::Pointer;
  Capture capture(folder);
  Sizes sizes = {{{}, {}, {}, {}, capture.size().x, capture.size().y, capture.shift().x, capture.shift().y}};
  apply_settings(settings, sizes);
  const int64_t available = std::ssize(capture.memory_at(Pointer::weights, "weights"));
  LayerSetup setup{.shift = {*sizes[kSx], *sizes[kSy]}};
  with_context(folder, [&] {
    setup.layer = layer_of(sizes, available);
    for (const Size key : {kW, kH, kSx, kSy}) {
      require(*sizes[key] >= 0 && *sizes[key] <= kMaxSide, "args.bin gives {} as {}, but it must be from 0 to {}.",
              kSizeKeys[key], *sizes[key], kMaxSide);
    }
  });
  const BlockGrid grid({*sizes[kW], *sizes[kH]}, setup.shift);
  setup.weights = capture.tensor_at(Pointer::weights, "weights", Format::u8, {weight_bytes(setup.layer)});
  setup.input = capture.tensor_at(Pointer::input, "input", Format::e4m3, input_shape(setup.layer, grid));
  if (setup.layer.is_decoder()) {
    setup.skip = capture.tensor_at(Pointer::skip, "skip", Format::e4m3, grid.tensor_shape(setup.layer.channels));
  }
  setup.files = capture.files();
  return setup;
}

// Takes a tensor of FILE as the default for an input. A flat tensor gets its shape from W and H.
std::optional<Tensor> default_input(const Trace& trace, std::string_view name, const std::optional<Shape>& shape) {
  const NamedTensor* entry = trace.find(name);
  if (entry == nullptr) return std::nullopt;
  const Tensor tensor = as_codes_of(Format::e4m3, entry->tensor);
  const bool is_flat = tensor.shape().size() == 1;
  return is_flat && shape && element_count(*shape) == tensor.size() ? tensor.reshaped(*shape) : tensor;
}

LayerSetup read_tensors(const Trace& trace, const Settings& settings) {
  const NamedTensor* weights = trace.entries.size() == 1 ? trace.entries.data() : trace.find("weights");
  require(weights != nullptr, "it has no tensor named weights, and is no capture folder with an args.bin.");
  const Bytes buffer = weights->tensor.codes();

  Sizes sizes;
  if (const NamedTensor* config = trace.find("config")) {
    require(config->tensor.size() == std::ssize(sizes), "config has {} values, but needs {}: {}.",
            config->tensor.size(), sizes.size(), join(kSizeKeys, ", "));
    std::ranges::copy(whole_numbers(config->tensor, "config"), sizes.begin());
  }
  apply_settings(settings, sizes);
  LayerSetup setup{.layer = layer_of(sizes, std::ssize(buffer)),
                   .shift = {sizes[kSx].value_or(0), sizes[kSy].value_or(0)},
                   .weights = {Format::u8, {std::ssize(buffer)}, buffer},
                   .files = trace.files};
  require(std::ssize(buffer) == weight_bytes(setup.layer), "the weights have {} bytes, but this layer takes {}. {}",
          buffer.size(), weight_bytes(setup.layer), layer_hint(std::ssize(buffer)));

  std::optional<Shape> shape_of_input;
  std::optional<Shape> shape_of_skip;
  if (sizes[kW] && sizes[kH]) {
    const BlockGrid grid({*sizes[kW], *sizes[kH]}, setup.shift);
    shape_of_input = input_shape(setup.layer, grid);
    shape_of_skip = grid.tensor_shape(setup.layer.channels);
  }
  setup.input = default_input(trace, "input", shape_of_input);
  setup.skip = default_input(trace, "skip", shape_of_skip);
  if (setup.input && shape_of_input && !settings.text("W") && !settings.text("H")) {
    require(setup.input->shape() == *shape_of_input, "input has the shape {}, but its config calls for {}.",
            shape_text(setup.input->shape()), shape_text(*shape_of_input));
  }
  if (const NamedTensor* blocks = trace.find("blocks")) setup.blocks = blocks_in(blocks->tensor);
  return setup;
}

// Parses a list such as "0:0,1:1". The other usual spellings of pairs are read too.
std::vector<Point> parse_blocks(const std::string& text) {
  constexpr std::string_view kSeparators = ":,;x()[] ";
  std::vector<int64_t> numbers;
  bool is_valid = true;
  for (size_t at = text.find_first_not_of(kSeparators); is_valid && at != std::string::npos;) {
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), numbers.emplace_back());
    is_valid = error == std::errc{} && numbers.back() >= 0;
    at = text.find_first_not_of(kSeparators, end - text.data());
  }
  require(is_valid && !numbers.empty() && numbers.size() % 2 == 0,
          "--set blocks: {} is neither all nor a list of BX:BY, such as 0:0,1:1.", quote(text));
  return in_pairs(numbers);
}

}  // namespace

LayerSetup read_setup(const std::string& file, std::span<const std::string> assignments) {
  const Settings settings(assignments,
                          {"layer", "C", "NH", "NPM", "CIN", "W", "H", "sx", "sy", "blocks", "unit", "merge_clamp"});
  LayerSetup setup = [&] {
    if (Capture::is_at(file)) return read_capture(file, settings);
    const Trace trace = load_source(file);
    return with_context(file, [&] { return read_tensors(trace, settings); });
  }();
  setup.width = settings.integer("W", 0, kMaxSide);
  setup.height = settings.integer("H", 0, kMaxSide);
  if (const auto unit = settings.text("unit")) setup.unit = &parse_unit(*unit);
  const std::string_view clamp = settings.choice("merge_clamp", {"on", "off", "true", "false", "1", "0"});
  setup.merge_clamp = clamp == "on" || clamp == "true" || clamp == "1";
  if (const auto blocks = settings.text("blocks")) {
    setup.blocks_are_set = true;
    setup.shows_all_blocks = *blocks == "all";
    if (!setup.shows_all_blocks) setup.blocks = parse_blocks(*blocks);
  }
  return setup;
}

Shape input_shape(const Layer& layer, const BlockGrid& grid) {
  return layer.is_decoder() ? grid.halved().tensor_shape(layer.expand_inputs) : grid.tensor_shape(layer.channels);
}

std::vector<Point> blocks_in(const Tensor& pairs) {
  require(pairs.size() > 0 && pairs.size() % 2 == 0, "blocks has the shape {}, but needs a bx and a by for each block.",
          shape_text(pairs.shape()));
  return in_pairs(whole_numbers(pairs, "blocks"));
}

}  // namespace ulpscope::swin
