#include "api/model.h"

#include <algorithm>
#include <array>
#include <span>

#include "api/runners.h"
#include "base/error.h"
#include "import/coreml/files.h"
#include "import/coreml/package.h"
#include "import/onnx/model.h"
#include "io/file.h"
#include "launch/launch_model.h"
#include "models/cnn/model.h"
#include "models/naf/guide.h"
#include "models/settings.h"
#include "models/swin/model.h"

namespace ulpscope {
namespace {

// A model whose architecture is part of the program, named as PREFIX:FILE.
struct BuiltIn {
  std::string_view prefix;
  // What the help calls FILE.
  std::string_view file;
  // Reads its parameters through Settings. load_model says which model a message is about.
  std::unique_ptr<Model> (*load)(const std::string& file, std::span<const std::string> settings);
};

constexpr auto kBuiltIns = std::to_array<BuiltIn>({
    {"cnn-v2", "CHECKPOINT", load_cnn_v2},
    {"naf-guide", "WEIGHTS", load_naf_guide},
    {"swin-fp8", "FILE", load_swin_fp8},
});

const BuiltIn* find_built_in(std::string_view text) {
  const auto* found = std::ranges::find(kBuiltIns, text.substr(0, text.find(':')), &BuiltIn::prefix);
  return found == kBuiltIns.end() || text == found->prefix ? nullptr : found;
}

std::string kinds_of_model() {
  std::string kinds = "an .onnx file, an .mlpackage or a .toml launch file";
  for (const BuiltIn& built_in : kBuiltIns) kinds += fmt::format(" or {}:{}", built_in.prefix, built_in.file);
  return kinds;
}

}  // namespace

bool names_launch(const std::string& text) { return find_built_in(text) == nullptr && extension_of(text) == "toml"; }

bool names_model(const std::string& text) {
  return find_built_in(text) != nullptr || names_launch(text) || extension_of(text) == "onnx" ||
         coreml::names_package(text);
}

void add_launch_options(const LaunchOptions& options, ModelRequest& request) {
  if (options.device.empty() && !options.captures_mma) return;
  require(names_launch(request.model), "--device and --capture-mma are for a launch file, and {} is none.",
          request.model);
  if (!options.device.empty()) request.settings.push_back("device=" + options.device);
  if (options.captures_mma) request.settings.emplace_back("capture_mma=true");
}

std::vector<std::string> model_summary(const Model& model) {
  if (const auto* onnx = dynamic_cast<const OnnxModel*>(&model)) return onnx->summary();
  const auto* package = dynamic_cast<const coreml::Package*>(&model);
  return package == nullptr ? std::vector<std::string>() : package->summary();
}

std::unique_ptr<Model> load_model(const std::string& text, const std::vector<std::string>& settings) {
  if (const BuiltIn* built_in = find_built_in(text)) {
    const std::string file = text.substr(built_in->prefix.size() + 1);
    require(!file.empty(), "{0}: name its file, as in {0}:{1}.", built_in->prefix, built_in->file);
    return with_context(built_in->prefix, [&] { return built_in->load(file, settings); });
  }
  if (names_launch(text)) return load_launch(text, settings, make_runner);
  if (coreml::names_package(text)) {
    const auto function = with_context(text, [&] { return Settings(settings, {"function"}).text("function"); });
    return std::make_unique<coreml::Package>(coreml::import_package(text, function.value_or("")));
  }
  require(extension_of(text) == "onnx", "{}: a model is {}. To compare two sets of tensors, use `ulpscope diff`.", text,
          kinds_of_model());
  require(settings.empty(), "{}: an ONNX model has no parameters to --set.", text);
  return std::make_unique<OnnxModel>(text);
}

std::unique_ptr<Model> load_model(const ModelRequest& request) {
  if (!request.graph) return load_model(request.model, request.settings);
  require(request.settings.empty(), "{}: a traced model has no parameters to set.", request.model);
  return std::make_unique<GraphModel>(*request.graph);
}

}  // namespace ulpscope
