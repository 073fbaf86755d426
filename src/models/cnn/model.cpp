#include "models/cnn/model.h"

#include <utility>

#include "base/error.h"
#include "graph/graph_model.h"
#include "io/image.h"
#include "models/cnn/checkpoint.h"
#include "models/cnn/features.h"

namespace ulpscope {
namespace cnn {
namespace {

// The order of the inputs. There is a depth only with fourth=depth.
constexpr size_t kImage = 0;
constexpr size_t kStatic = 1;
constexpr size_t kDepth = 2;

struct CnnSetup {
  Network network;
  Parameters parameters;
  ImageSize size;
  bool is_static_given = false;
};

ValueId add_layer(GraphBuilder& graph, const CnnSetup& setup, size_t index, ValueId previous, ValueId features) {
  const Layer& layer = setup.network.layers[index];
  graph.begin(layer_stage(index), {.module = fmt::format("layers.{}", index)});
  ValueId x = to_planes(graph, graph.concat({previous, features}, 2));
  if (const int64_t radius = layer.kernel() / 2; radius > 0) {
    x = graph.op("Pad", {x, graph.integers({0, 0, radius, radius, 0, 0, radius, radius})},
                 {{"mode", std::string(setup.parameters.zero_padding ? "constant" : "edge")}});
  }
  const Tensor weights = setup.parameters.unrounded_weights ? layer.weights : layer.f16_weights();
  x = to_pixels(graph, graph.op("Conv", {x, graph.weight(layer.name, weights)}));
  if (!setup.network.has_bounded_output(index)) return graph.stage(graph.op("Relu", {x}));
  if (setup.parameters.sigmoid) return graph.stage(graph.op("Sigmoid", {x}));
  const auto bound = [&](double value) { return graph.literal(Format::f16, {}, {&value, 1}); };
  return graph.stage(graph.op("Clip", {x, bound(0), bound(1)}));
}

Graph build_graph(const CnnSetup& setup) {
  GraphBuilder graph;
  ValueId x = graph.input({.name = "input", .format = Format::f16});
  // An empty tensor stands for static features that are not given.
  ValueId features = graph.input({.name = "static", .format = Format::f16, .fallback = Tensor()});
  const ValueId unused_input = setup.is_static_given ? kNoValue : features;
  if (setup.parameters.takes_depth) {
    const ValueId depth = graph.input({.name = "depth", .format = Format::f16});
    graph.begin("rgbd");
    x = graph.stage(graph.concat({graph.slice(x, 2, 0, 3), depth}, 2));
  }
  if (!setup.is_static_given) features = add_static_features(graph, x, setup.size, setup.parameters);
  for (size_t i = 0; i < setup.network.layers.size(); ++i) x = add_layer(graph, setup, i, x, features);
  graph.output(x);

  Graph finished = std::move(graph).finish();
  // Without that input, the name "static" belongs to the computed stage.
  if (unused_input != kNoValue) finished.values[unused_input] = {.name = "static/absent", .temporary = true};
  finished.files = setup.network.files;
  return finished;
}

// Refuses anything but floating-point [height, width, channels], perhaps as a batch of one.
Tensor as_pixels(const Tensor& tensor, std::string_view name, const Shape& wanted, std::string_view advice) {
  Shape shape = tensor.shape();
  if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
  require(is_float(tensor.format()) && shape == wanted && tensor.size() > 0, "input \"{}\" is {} {}. Give {}.", name,
          name_of(tensor.format()), shape_text(tensor.shape()), advice);
  return tensor.reshaped(shape);
}

Tensor read_image(const Tensor& image, std::vector<std::string>& notes) {
  if (holds_image_samples(image) && image.size() > 0) {
    notes.push_back(image_reading_note("input", image, kLayerChannels));
    return colours_from_samples(image, Format::f16, kLayerChannels);
  }
  const Shape& shape = image.shape();
  const size_t rank = shape.size();
  return as_pixels(image, "input", rank < 3 ? Shape{-1} : Shape{shape[rank - 3], shape[rank - 2], kLayerChannels},
                   "floating-point [height, width, 4] with at least one pixel, or a .png file");
}

Tensor read_depth(Tensor depth, ImageSize size, std::vector<std::string>& notes) {
  const Shape wanted = {size.height, size.width, 1};
  if (depth.shape() == Shape{size.height, size.width}) depth = depth.reshaped(wanted);
  if (holds_image_samples(depth) && depth.shape() == wanted) {
    notes.push_back(image_reading_note("depth", depth, 1));
    return colours_from_samples(depth, Format::f16, 1);
  }
  return as_pixels(depth, "depth", wanted,
                   fmt::format("floating-point [{}, {}], or a grey .png file of that size", size.height, size.width));
}

class CnnModel : public GraphModel {
 public:
  explicit CnnModel(CnnSetup setup) : GraphModel(build_graph(setup)), setup_(std::move(setup)) {}

  std::vector<std::string> parameters() const override { return setup_.parameters.assignments(); }

  std::unique_ptr<Model> fitted_to(std::span<Tensor> tensors, std::vector<std::string>& notes) const override {
    notes.insert(notes.end(), setup_.network.notes.begin(), setup_.network.notes.end());
    CnnSetup setup = setup_;
    tensors[kImage] = read_image(tensors[kImage], notes);
    setup.size = {tensors[kImage].shape()[0], tensors[kImage].shape()[1]};
    setup.is_static_given = tensors[kStatic].shape() != Tensor().shape();
    if (setup.is_static_given) {
      const Shape wanted = {setup.size.height, setup.size.width, kStaticChannels};
      tensors[kStatic] = as_pixels(tensors[kStatic], "static", wanted,
                                   fmt::format("floating-point {}, or leave it out", shape_text(wanted)));
    }
    if (setup.parameters.takes_depth) tensors[kDepth] = read_depth(tensors[kDepth], setup.size, notes);
    return std::make_unique<CnnModel>(std::move(setup));
  }

  std::vector<std::string> likely_other_settings() const override {
    return setup_.is_static_given ? std::vector<std::string>() : setup_.parameters.other_feature_assignments();
  }

 private:
  CnnSetup setup_;
};

}  // namespace
}  // namespace cnn

std::unique_ptr<Model> load_cnn_v2(const std::string& checkpoint, std::span<const std::string> settings) {
  cnn::CnnSetup setup{.network = cnn::read_network(checkpoint)};
  setup.parameters = cnn::read_parameters(settings, setup.network.mip_level);
  return std::make_unique<cnn::CnnModel>(std::move(setup));
}

}  // namespace ulpscope
