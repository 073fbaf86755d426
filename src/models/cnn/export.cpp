#include "models/cnn/export.h"

#include "base/error.h"
#include "models/cnn/weight_file.h"

namespace ulpscope::cnn {
namespace {

constexpr std::string_view kStaticShaderPath = "cnn_v2/cnn_v2_static.wgsl";
constexpr std::string_view kWeightFilePath = "cnn_v2/cnn_v2_weights.bin";

std::string texture_line(std::string_view name, int64_t channels, std::string_view role, std::string_view more = "") {
  return fmt::format(
      "{} = {{ format = \"f16\", shape = [\"H\", \"W\", {}], role = \"{}\", texture = \"rgba32uint\"{} }}\n", name,
      channels, role, more);
}

std::string pass_table(std::string_view name, std::string_view source, std::string_view entry,
                       std::string_view bindings) {
  return fmt::format(R"toml(
[[pass]]
name = "{}"
source = "{}"
entry = "{}"
grid = ["ceil(W / 8)", "ceil(H / 8)"]
bindings = {{ {} }}
)toml",
                     name, source, entry, bindings);
}

std::string launch_file(const Export& source, size_t weight_file_size) {
  const size_t layers = source.network.layers.size();
  std::string buffers = texture_line("input", kLayerChannels, "input", ", image = true");
  std::string passes;
  std::string previous = "input";
  if (source.parameters.takes_depth) {
    buffers += texture_line("depth", 1, "input", ", image = true") + texture_line("rgbd", kLayerChannels, "stage");
    passes +=
        pass_table("rgbd", kStaticShaderPath, "add_depth", R"(image = "input", depth = "depth", output_tex = "rgbd")");
    previous = "rgbd";
  }
  buffers += texture_line("static", kStaticChannels, "input");
  passes +=
      pass_table("static", kStaticShaderPath, "main", fmt::format(R"(image = "{}", output_tex = "static")", previous));
  passes += "default_of = \"static\"\n";
  for (size_t layer = 0; layer < layers; ++layer) {
    const std::string name = layer_stage(layer);
    buffers += texture_line(name, kLayerChannels, layer + 1 == layers ? "output" : "stage");
    passes += pass_table(name, layer_shader_path(layer), "main",
                         fmt::format(R"(static_features = "static", layer_input = "{}", output_tex = "{}"{})", previous,
                                     name, source.reads_weight_file ? R"(, weight_file = "weights")" : ""));
    previous = name;
  }
  if (source.reads_weight_file) {
    buffers += fmt::format("weights = {{ format = \"u32\", shape = [{}], role = \"scratch\", file = \"{}\" }}\n",
                           weight_file_size / sizeof(uint32_t), kWeightFilePath);
  }
  return fmt::format("# The passes of CNN v2, from `ulpscope export wgsl`.\nversion = 1\n\n[buffers]\n{}{}", buffers,
                     passes);
}

}  // namespace

std::string layer_shader_path(size_t layer) { return fmt::format("cnn_v2/cnn_v2_layer_{}.wgsl", layer); }

std::vector<ExportedFile> exported_files(const Export& source) {
  require(!source.parameters.unrounded_weights,
          "the weights of a shader are f16, so weights=unrounded is for the model alone.");
  std::vector<ExportedFile> files = {{std::string(kStaticShaderPath), static_features_shader(source.parameters)}};
  for (size_t layer = 0; layer < source.network.layers.size(); ++layer) {
    files.push_back({layer_shader_path(layer), layer_shader(source, layer)});
  }
  const std::string weights = weight_file_contents(source.network);
  if (source.reads_weight_file) files.push_back({std::string(kWeightFilePath), weights});
  files.push_back({"launch.toml", launch_file(source, weights.size())});
  return files;
}

}  // namespace ulpscope::cnn
