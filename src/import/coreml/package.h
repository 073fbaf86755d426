#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph_model.h"
#include "import/coreml/import.h"

namespace ulpscope::coreml {

// A Core ML package as a Model. Each result of its graph is verified against the type that the package declares.
class Package : public GraphModel {
 public:
  explicit Package(Program program) : GraphModel(std::move(program.graph)), outline_(std::move(program.outline)) {}

  const Outline& outline() const { return outline_; }
  // Returns lines for `inspect`.
  std::vector<std::string> summary() const;

  // For each value of the graph, whether it is declared in f16, or is a cast of one that is.
  std::vector<bool> half_values() const override;

  std::vector<std::string> parameters() const override;
  // Returns null unless a loop's length follows from the inputs. Throws if Core ML would refuse a shape.
  std::unique_ptr<Model> fitted_to(std::span<Tensor> inputs, std::vector<std::string>& notes) const override;
  void run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const override;

 private:
  void verify(ValueId id, const Array& result) const override;
  Precision with_declared_minimum(Precision precision) const;

  Outline outline_;
};

}  // namespace ulpscope::coreml
