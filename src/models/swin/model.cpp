#include "models/swin/model.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/source.h"
#include "models/swin/block.h"
#include "models/swin/capture.h"
#include "models/swin/launch.h"
#include "models/swin/setup.h"
#include "tensor/exact_model.h"

namespace ulpscope::swin {
namespace {

// Another unit is tried on a whole layer only up to this size, where that takes a few seconds.
constexpr int64_t kMostBlocksToRetry = 256;

// Returns the units with an fp8 instruction and the f16 one of P V. The idealised unit comes first, as the simplest
// explanation.
std::vector<const MatrixUnit*> fitting_units() {
  std::vector<const MatrixUnit*> units;
  for (const MatrixUnit& unit : matrix_units()) {
    const auto fp8 = find_mma(unit, kFp8Formats);
    if (!fp8 || !find_mma(unit, kF16Formats)) continue;
    units.insert(fp8->path->evidence == Confirmation::ideal ? units.begin() : units.end(), &unit);
  }
  return units;
}

void require_fitting_unit(const MatrixUnit& chosen) {
  std::vector<std::string_view> names;
  for (const MatrixUnit* unit : fitting_units()) {
    if (unit == &chosen) return;
    names.push_back(unit->name);
  }
  fail("--set unit: {} does not multiply e4m3 into f16 sums. Use one of {}.", chosen.name, join(names, ", "));
}

Trace captured_outputs(const std::string& folder, const Layer& layer, const BlockGrid& grid) {
  Capture capture(folder);
  require(capture.size() == grid.size() && capture.shift() == grid.shift(),
          "{} is a capture of another launch: its W, H, sx and sy are not the model's.", folder);
  Trace trace{.ordered = true, .notes = {folder + " is read as a capture that was taken after the launch"}};
  const auto add = [&](Capture::Pointer pointer, const std::string& name, const Shape& shape) {
    trace.entries.push_back({name, capture.tensor_at(pointer, name, Format::e4m3, shape)});
  };
  add(Capture::Pointer::output, "output", grid.tensor_shape(layer.channels));
  if (layer.merges()) add(Capture::Pointer::merged, "merged", grid.halved().tensor_shape(layer.merge_outputs));
  trace.files = capture.files();
  return trace;
}

// Reads a port's dump. The usual names of a result, as in out.bin or y.npy, are also those of inner stages, so a tensor
// with such a name and the output's size is renamed to `output`.
Trace dumped_tensors(const std::string& source, const Shape& output_shape) {
  constexpr auto kUsualNames = std::to_array<std::string_view>({"out", "o", "y", "z"});
  Trace trace = load_source(source);
  const auto result = std::ranges::find_if(trace.entries, [&](const NamedTensor& entry) {
    return std::ranges::count(kUsualNames, entry.name) > 0 && entry.tensor.shape().size() != 3 &&
           entry.tensor.size() == element_count(output_shape);
  });
  if (result != trace.entries.end() && trace.find("output") == nullptr) {
    trace.notes.push_back(fmt::format("the port's {} has the size of output, and is taken for that", result->name));
    result->name = "output";
  }
  return trace;
}

class SwinModel : public ExactModel {
 public:
  explicit SwinModel(LayerSetup setup) : setup_(std::move(setup)), stage_at_(stages_of(setup_.layer)) {
    require_fitting_unit(*setup_.unit);
    const Layer& layer = setup_.layer;
    if (layer.is_decoder()) {
      add_input("input", layer.expand_inputs, 2, setup_.input);
      add_input("skip", layer.channels, 1, setup_.skip);
    } else {
      add_input("input", layer.channels, 1, setup_.input);
    }
    for (const Stage stage : stage_at_) {
      const StageRow& row = row_of(stage);
      stages_.push_back({.name = std::string(row.name), .kind = row.kind, .origin = std::string(row.formula)});
    }
  }

  std::vector<std::string> parameters() const override {
    const Layer& layer = setup_.layer;
    std::vector<std::string> list;
    const auto add = [&](std::string_view key, const auto& value) { list.push_back(fmt::format("{}={}", key, value)); };
    const auto* named = std::ranges::find(kLayers, layer, &NamedLayer::layer);
    if (named != kLayers.end()) add("layer", named->name);
    add("C", layer.channels);
    add("NH", layer.heads);
    add("NPM", layer.merge_outputs);
    add("CIN", layer.expand_inputs);
    add("sx", setup_.shift.x);
    add("sy", setup_.shift.y);
    add("unit", setup_.unit->name);
    if (layer.merges()) add("merge_clamp", setup_.merge_clamp ? "on" : "off");
    return list;
  }

  const std::vector<InputInfo>& inputs() const override { return inputs_; }
  const std::vector<StageInfo>& stages() const override { return stages_; }
  const std::vector<std::string>& files() const override { return setup_.files; }
  const MatrixUnit& unit() const override { return *setup_.unit; }
  bool is_product(size_t stage) const override { return row_of(stage_at_[stage]).is_product; }
  bool is_selection(size_t stage) const override { return stage_at_[stage] == Stage::blocks && !setup_.blocks_are_set; }

  void run_exactly(std::span<const Tensor> inputs, StageSink& sink, const MmaStepSink* steps) const override {
    launch(setup_, inputs, sink, steps);
  }

  bool steps_are_complete(std::span<const Tensor> inputs) const override {
    return steps_through_all(grid_of(setup_, inputs));
  }

  std::vector<Variant> variants(std::span<const Tensor> inputs, size_t index) const override {
    std::vector<Variant> found;
    const Stage stage = stage_at_[index];
    if (stage == Stage::merged) {
      LayerSetup other = setup_;
      other.merge_clamp = !setup_.merge_clamp;
      found.push_back({"merge_clamp", other.merge_clamp ? "merge_clamp=on" : "merge_clamp=off",
                       std::make_unique<SwinModel>(other)});
    }
    const auto [across, down] = grid_of(setup_, inputs).extent();
    if (stage <= Stage::blocks || (stage >= Stage::output && across * down > kMostBlocksToRetry)) return found;
    for (const MatrixUnit* unit : fitting_units()) {
      if (unit == setup_.unit) continue;
      LayerSetup other = setup_;
      other.unit = unit;
      found.push_back({"matrix_unit", fmt::format("unit={}", unit->name), std::make_unique<SwinModel>(other)});
    }
    return found;
  }

  std::string place_of(std::span<const Tensor> inputs, size_t index, int64_t element) const override {
    const Stage stage = stage_at_[index];
    if (!is_stored(stage)) return "";
    const bool is_output = stage == Stage::output;
    const BlockGrid grid = is_output ? grid_of(setup_, inputs) : grid_of(setup_, inputs).halved();
    const std::vector<int64_t> at =
        unravel(element, grid.tensor_shape(is_output ? setup_.layer.channels : setup_.layer.merge_outputs));
    const Point pixel = {at[2], at[1]};
    const Point block = grid.block_at(pixel);
    int64_t row = 0;
    while (grid.pixel(block, row) != pixel) ++row;
    return fmt::format("channel {} of {} {} in block {}:{}", at[0] * kRun + at[3], is_output ? "token" : "cell", row,
                       block.x, block.y);
  }

  Trace read_dump(const std::string& source, std::span<const Tensor> inputs) const override {
    const BlockGrid grid = grid_of(setup_, inputs);
    return Capture::is_at(source) ? captured_outputs(source, setup_.layer, grid)
                                  : dumped_tensors(source, grid.tensor_shape(setup_.layer.channels));
  }

 private:
  void add_input(const std::string& name, int64_t channels, int64_t divisor, const std::optional<Tensor>& fallback) {
    const auto side = [&](const std::optional<int64_t>& extent, std::string_view label) {
      return Dimension{extent ? std::optional(*extent / divisor) : std::nullopt,
                       fmt::format("{}{}", label, divisor == 1 ? "" : "/2")};
    };
    const std::vector<Dimension> shape = {{channels / kRun}, side(setup_.height, "H"), side(setup_.width, "W"), {kRun}};
    inputs_.push_back({name, Format::e4m3, shape, fallback});
  }

  LayerSetup setup_;
  // The Stage of each entry of stages().
  std::vector<Stage> stage_at_;
  std::vector<InputInfo> inputs_;
  std::vector<StageInfo> stages_;
};

}  // namespace
}  // namespace ulpscope::swin

namespace ulpscope {

std::unique_ptr<Model> load_swin_fp8(const std::string& file, std::span<const std::string> settings) {
  return std::make_unique<swin::SwinModel>(swin::read_setup(file, settings));
}

}  // namespace ulpscope
