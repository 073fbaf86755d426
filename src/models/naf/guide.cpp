#include "models/naf/guide.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "graph/graph_model.h"
#include "models/naf/architecture.h"
#include "models/naf/inputs.h"
#include "models/settings.h"

namespace ulpscope {
namespace naf {
namespace {

// These limits are those of Makepad's implementation.
constexpr int64_t kLargestTarget = 1024;
constexpr int64_t kLargestWindow = 15;
// The names are in the order of Border.
const std::initializer_list<std::string_view> kBorderNames = {"zero", "mask", "clamp", "slide"};

Geometry read_parameters(std::span<const std::string> assignments) {
  const Settings settings(assignments, {"targets", "window", "border"});
  const auto* border = std::ranges::find(kBorderNames, settings.choice("border", kBorderNames));
  Geometry geometry{.targets = settings.integers("targets", 1, kLargestTarget).value_or(std::vector<int64_t>{16, 32}),
                    .window = settings.integer("window", 1, kLargestWindow).value_or(9),
                    .border = static_cast<Border>(border - kBorderNames.begin())};
  require(geometry.window % 2 == 1, "--set window: {} is even, so the window has no centre.", geometry.window);
  for (const int64_t target : geometry.targets) {
    require(std::ranges::count(geometry.targets, target) == 1, "--set targets lists {} twice.", target);
  }
  return geometry;
}

void check_parameters(const Geometry& geometry, std::vector<std::string>& notes) {
  require(geometry.border != Border::slide || geometry.window <= geometry.grid,
          "with border=slide the window of {} must fit the grid of input \"values\", which is {} wide. Give more "
          "values, or --set window.",
          geometry.window, geometry.grid);
  for (const int64_t target : geometry.targets) {
    require(target % geometry.grid == 0,
            "the grid of input \"values\" is {} wide, which does not divide the target {}. Choose others with --set "
            "targets.",
            geometry.grid, target);
    if (std::max(geometry.image_height, geometry.image_width) <= 4 * target) continue;
    notes.push_back(
        fmt::format("the image is encoded as it is, though NAF itself would first shrink it for target {}", target));
  }
}

Graph build_graph(const Checkpoint& checkpoint, const Geometry& geometry, const std::vector<InputInfo>& inputs) {
  GraphBuilder builder;
  const ValueId image = builder.input(inputs[kImage]);
  const ValueId values = builder.input(inputs[kValues]);
  const ValueId uv = builder.input(inputs[kUv]);
  const ValueId encoded = add_encoder(builder, checkpoint, image);
  const ValueId periods = checkpoint.add_periods(builder);
  std::vector<ValueId> features;
  std::vector<std::string> parts;
  for (const int64_t target : geometry.targets) {
    const Corners corners = add_corners(builder, geometry, target, uv);
    const QueriesAndKeys guide = add_queries_and_keys(builder, geometry, target, encoded, periods, corners);
    features.push_back(add_attention(builder, geometry, target, corners, guide, values));
    parts.push_back(stage_name(target, "output"));
  }
  builder.begin("output");
  const Shape shape = {std::ssize(features), geometry.points, geometry.value_channels};
  builder.output(builder.stage(builder.reshape(builder.concat_if_several(features, 0), shape)), parts);
  // The output is not computed from these stages, nor they from it, so that `check` compares the whole and each part
  // with the model.
  for (size_t i = 0; i < parts.size(); ++i) {
    builder.begin(parts[i]);
    builder.stage(features[i]);
  }
  Graph graph = std::move(builder).finish();
  graph.files = checkpoint.files();
  return graph;
}

class Guide : public GraphModel {
 public:
  Guide(const Checkpoint& checkpoint, const Geometry& geometry, const std::vector<InputInfo>& inputs)
      : GraphModel(build_graph(checkpoint, geometry, inputs)), checkpoint_(checkpoint), geometry_(geometry) {}

  std::vector<std::string> parameters() const override {
    std::vector<std::string> targets;
    targets.reserve(geometry_.targets.size());
    for (const int64_t target : geometry_.targets) targets.push_back(std::to_string(target));
    return {"targets=" + join(targets, ","), fmt::format("window={}", geometry_.window),
            fmt::format("border={}", kBorderNames.begin()[static_cast<size_t>(geometry_.border)])};
  }

  std::unique_ptr<Model> fitted_to(std::span<Tensor> tensors, std::vector<std::string>& notes) const override {
    tensors[kImage] = planar_image(tensors[kImage], notes);
    Geometry geometry = geometry_;
    measure_inputs(tensors, geometry);
    check_parameters(geometry, notes);
    return std::make_unique<Guide>(checkpoint_, geometry, inputs());
  }

 private:
  Checkpoint checkpoint_;
  Geometry geometry_;
};

}  // namespace

std::string stage_name(int64_t target, std::string_view part) { return fmt::format("t{}.{}", target, part); }

}  // namespace naf

std::unique_ptr<Model> load_naf_guide(const std::string& checkpoint, std::span<const std::string> settings) {
  naf::Geometry geometry = naf::read_parameters(settings);
  const std::vector<InputInfo> inputs = naf::free_inputs();
  // Whether the parameters suit the inputs is known only once those are given. Until then the graph is built for the
  // fallback inputs, so that its stages can be listed.
  naf::measure_inputs({{*inputs[naf::kImage].fallback, *inputs[naf::kValues].fallback, *inputs[naf::kUv].fallback}},
                      geometry);
  return std::make_unique<naf::Guide>(naf::Checkpoint(checkpoint), geometry, inputs);
}

}  // namespace ulpscope
