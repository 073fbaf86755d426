#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph_model.h"
#include "import/onnx/import.h"

namespace ulpscope {

// An ONNX file as a Model. A model with loops, sequences or random operators has to be fitted to each run.
class OnnxModel : public GraphModel {
 public:
  explicit OnnxModel(const std::string& path) : OnnxModel(import_onnx(path)) {}
  explicit OnnxModel(ImportedOnnx imported);

  const std::vector<RandomResult>& random_results() const { return random_results_; }
  // Returns lines for `inspect`, with facts that the list of inputs and stages does not show.
  std::vector<std::string> summary() const;

  // Returns null if this model can run as it is. The fitted model has a further input for each random result that is
  // supplied.
  std::unique_ptr<OnnxModel> fitted_to_run(const OnnxRun& run) const;
  // Unrolls the loops as exact arithmetic takes them, and supplies no random results.
  std::unique_ptr<Model> fitted_to(std::span<Tensor> inputs, std::vector<std::string>& notes) const override;

 private:
  bool needs_run_;
  std::vector<RandomResult> random_results_;
};

}  // namespace ulpscope
