// The guide encoder: two stacks of convolutions that keep the size of the image. There are no skip connections.

#include <fmt/core.h>

#include "models/naf/architecture.h"

namespace ulpscope::naf {
namespace {

constexpr int64_t kNormGroups = 8;
constexpr double kNormEpsilon = 1e-5F;

// Stages are named as the checkpoint names their layers.
struct Stack {
  GraphBuilder& graph;
  const Checkpoint& checkpoint;
  std::string name;
  int64_t kernel;

  ValueId build(ValueId image) const {
    ValueId x = convolve(image, 3, name + ".0", name);
    for (const int number : {1, 2}) {
      const std::string block = fmt::format("{}.{}", name, number);
      for (const int half : {1, 2}) {
        x = normalise(x, fmt::format("{}.norm{}", block, half), block);
        graph.begin(fmt::format("{}.silu{}", block, half), {.module = block});
        x = graph.stage(graph.op("Mul", {x, graph.op("Sigmoid", {x})}));
        x = convolve(x, kStackChannels, fmt::format("{}.conv{}", block, half), block);
      }
    }
    return x;
  }

  ValueId convolve(ValueId x, int64_t channels, const std::string& layer, const std::string& module) const {
    graph.begin(layer, {.module = module});
    if (const int64_t pad = kernel / 2; pad > 0) {
      x = graph.op("Pad", {x, graph.integers({0, 0, pad, pad, 0, 0, pad, pad})}, {{"mode", std::string("reflect")}});
    }
    const ValueId weight = checkpoint.add_weight(graph, layer + ".weight", {kStackChannels, channels, kernel, kernel});
    return graph.stage(graph.op("Conv", {x, weight, per_channel(layer + ".bias")}));
  }

  ValueId normalise(ValueId x, const std::string& layer, const std::string& module) const {
    graph.begin(layer, {.module = module});
    return graph.stage(graph.op("GroupNormalization", {x, per_channel(layer + ".weight"), per_channel(layer + ".bias")},
                                {{"num_groups", kNormGroups}, {"epsilon", kNormEpsilon}}));
  }

  ValueId per_channel(const std::string& key) const { return checkpoint.add_weight(graph, key, {kStackChannels}); }
};

}  // namespace

ValueId add_encoder(GraphBuilder& graph, const Checkpoint& checkpoint, ValueId image) {
  const ValueId pointwise = Stack{graph, checkpoint, "encoder", 1}.build(image);
  const ValueId semantic = Stack{graph, checkpoint, "sem_encoder", 3}.build(image);
  graph.begin("encoded");
  return graph.stage(graph.concat({pointwise, semantic}, 1));
}

}  // namespace ulpscope::naf
