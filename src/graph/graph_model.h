#pragma once

#include <span>
#include <vector>

#include "graph/array.h"
#include "graph/graph.h"
#include "tensor/model.h"

namespace ulpscope {

// Converts a tensor to the value of an input that the model declares in `format`.
Array input_array(const Tensor& tensor, Format format);

// A Graph as a Model: every value but the temporaries is a stage.
class GraphModel : public Model {
 public:
  explicit GraphModel(Graph graph);

  const Graph& graph() const { return graph_; }
  ValueId value_of(size_t stage) const { return stage_values_[stage]; }
  // Returns null for a value that is not a stage.
  const StageInfo* stage_of(ValueId id) const;
  // Returns an Array for each value of the graph. Only those of the inputs are filled in.
  std::vector<Array> bind(std::span<const Tensor> inputs) const;

  // Returns, for each value, whether the model's own runtime must hold it in f16. The list is empty if the model's file
  // format prescribes no such thing.
  virtual std::vector<bool> half_values() const { return {}; }

  const std::vector<InputInfo>& inputs() const override { return inputs_; }
  const std::vector<StageInfo>& stages() const override { return stages_; }
  const std::vector<std::string>& files() const override { return graph_.files; }
  void run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const override;

 private:
  class VerifyingEmulation;

  // Sees each result of a run, and may throw.
  virtual void verify(ValueId /*id*/, const Array& /*result*/) const {}

  Graph graph_;
  std::vector<InputInfo> inputs_;
  std::vector<StageInfo> stages_;
  std::vector<ValueId> stage_values_;
};

}  // namespace ulpscope
