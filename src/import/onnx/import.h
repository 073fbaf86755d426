#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "numeric/precision.h"
#include "tensor/trace.h"

namespace ulpscope {

// The data of one run. Loops, sequences and random operators become plain nodes only once this is known.
struct OnnxRun {
  // There is one tensor for each input of the model.
  std::span<const Tensor> inputs;
  // The arithmetic that decides how many iterations each loop takes.
  Precision precision = Precision::f64();
  // The results of random operators are looked up by name: first in `given`, which holds the further inputs, and then
  // in the port's `dump`.
  Trace given;
  Trace dump;
};

// The result of a random operator.
struct RandomResult {
  std::string name;
  std::string operation;
  Attributes attributes;
  // For Bernoulli and Multinomial, this is the name of the probabilities if the model computes them.
  std::string probabilities;
  // For a dumped result of those two operators, this is their operand: probabilities for Bernoulli, and their
  // logarithms up to a constant for Multinomial.
  std::optional<Tensor> operand;
  // The values are unset if the run does not reach the operator. Results that have values become inputs of the graph,
  // after the model's own and in the order in which they are listed.
  std::optional<Tensor> values;
  bool is_dumped = false;
};

struct ImportedOnnx {
  Graph graph;
  // Whether the graph has to be imported again for each run. Until then it lists one iteration of each loop, and cannot
  // run.
  bool needs_run = false;
  std::vector<RandomResult> random_results;
};

// Reads an ONNX model as one flat, sorted graph: local functions are inlined, the branches of If are guarded, and with
// a `run`, loops are unrolled. Weights stay in their files. Values of the top level keep their names, and inner ones
// are given unique names.
//
// Throws one message that lists every operator, attribute and type that is not supported.
ImportedOnnx import_onnx(const std::string& path, const OnnxRun* run = nullptr);

}  // namespace ulpscope
