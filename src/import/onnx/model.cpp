#include "import/onnx/model.h"

#include <fmt/core.h>

#include <utility>

namespace ulpscope {

OnnxModel::OnnxModel(ImportedOnnx imported)
    : GraphModel(std::move(imported.graph)),
      needs_run_(imported.needs_run),
      random_results_(std::move(imported.random_results)) {}

std::vector<std::string> OnnxModel::summary() const {
  std::vector<std::string> lines;
  lines.reserve(random_results_.size());
  for (const RandomResult& result : random_results_) {
    lines.push_back(fmt::format("{} is random ({}), and has to be supplied", result.name, result.operation));
  }
  return lines;
}

std::unique_ptr<OnnxModel> OnnxModel::fitted_to_run(const OnnxRun& run) const {
  return needs_run_ ? std::make_unique<OnnxModel>(import_onnx(files().front(), &run)) : nullptr;
}

std::unique_ptr<Model> OnnxModel::fitted_to(std::span<Tensor> inputs, std::vector<std::string>& /*notes*/) const {
  return fitted_to_run({.inputs = inputs});
}

}  // namespace ulpscope
