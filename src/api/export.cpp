#include "api/export.h"

#include <deque>
#include <filesystem>
#include <random>

#include "api/check.h"
#include "base/error.h"
#include "io/file.h"
#include "models/cnn/checkpoint.h"
#include "models/cnn/export.h"

namespace ulpscope {
namespace {

constexpr std::string_view kCnnPrefix = "cnn-v2:";

std::string checkpoint_of(const std::string& model) {
  require(model != kCnnPrefix, "cnn-v2: name its file, as in cnn-v2:CHECKPOINT.");
  if (model.starts_with(kCnnPrefix)) return model.substr(kCnnPrefix.size());
  require(!names_model(model),
          "{}: only cnn-v2:CHECKPOINT can be exported as WGSL. A launch file checks shaders of your own.", model);
  return model;
}

// Every file is written before any takes its name, so that a full disk cannot leave old and new layers mixed.
void write_together(const std::vector<std::string>& paths, const std::vector<cnn::ExportedFile>& files) {
  std::deque<OutputFile> outputs;
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::filesystem::path folder = std::filesystem::path(paths[i]).parent_path();
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    require(!error, "cannot make the folder {}: {}.", folder.string(), error.message());
    outputs.emplace_back(paths[i]).write(files[i].contents);
  }
  for (OutputFile& output : outputs) output.close();
  for (OutputFile& output : outputs) output.commit();
}

// Noise shows a wrong tap or channel at every pixel. Neither the height nor the width is a multiple of the workgroup's
// 8.
Source test_picture() {
  auto noise = [engine = std::mt19937()](int64_t channels) mutable {
    const Shape shape = {43, 59, channels};
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = static_cast<double>(engine()) * 0x1p-32;
    return Tensor::from_values(Format::f16, shape, values);
  };
  return {"the test picture",
          std::make_shared<Trace>(Trace{.entries = {{"input", noise(cnn::kLayerChannels)}, {"depth", noise(1)}}})};
}

}  // namespace

Exported export_wgsl(const ExportRequest& request) {
  require(!request.folder.empty(), "--output-dir is empty. Use . for this folder.");
  cnn::Export source{.network = cnn::read_network(checkpoint_of(request.model.model)),
                     .reads_weight_file = request.uses_storage_buffer,
                     .is_compatible = request.is_compatible};
  source.parameters = cnn::read_parameters(request.model.settings, source.network.mip_level);
  source.network.mip_level = source.parameters.mip_level;
  const std::vector<cnn::ExportedFile> files = cnn::exported_files(source);

  // The inputs to verify on are read only after the shaders are written.
  if (!request.model.inputs.empty()) protect_source(request.model.inputs.name);
  for (const std::string& input : request.model.named_inputs) protect_source(input.substr(input.find('=') + 1));

  const std::filesystem::path folder = request.folder;
  Exported exported{.notes = source.network.notes};
  for (const cnn::ExportedFile& file : files) exported.files.push_back(folder / file.path);
  write_together(exported.files, files);
  const std::string surplus = folder / cnn::layer_shader_path(source.network.layers.size());
  if (path_exists(surplus)) exported.notes.push_back(surplus + " is left from an export with more layers");
  return exported;
}

Report verify_export(const ExportRequest& request, const Exported& exported, const LaunchOptions& options) {
  CheckRequest check{.reference = request.model, .port = {exported.files.back()}};
  check.options.precision = parse_precision("f16");
  check.reference.model = std::string(kCnnPrefix) + checkpoint_of(request.model.model);
  if (check.reference.inputs.empty() && check.reference.named_inputs.empty()) check.reference.inputs = test_picture();
  add_launch_options(options, check.port);
  return check_cases(std::span(&check, 1)).front();
}

}  // namespace ulpscope
