#pragma once

// A port that is itself a graph, such as a Core ML package or an ONNX model in f16. docs/verdict.md has the method.

#include <optional>
#include <span>

#include "check/check.h"
#include "pairing/graphs/pair_graphs.h"

namespace ulpscope {

// A graph and its inputs. Both must outlive whatever is made of them.
struct GraphRun {
  std::string name;
  const GraphModel& model;
  std::span<const Tensor> inputs;
};

class ConvertedPort {
 public:
  // Runs both graphs, and pairs their stages.
  ConvertedPort(const GraphRun& reference, const GraphRun& port, const PairingOptions& options,
                bool guesses_inner_pairs);

  const Trace& trace() const { return run_.trace; }
  const Pairing& pairing() const { return run_.pairing; }

  // Without a precision, each stage is held to the one that the port declares on the way to it.
  Report check(const std::optional<Precision>& precision, CheckOptions options) const;
  // For a concluded report, under any rule: outputs that have the right values in another order are no pass.
  void doubt_order_of_outputs(Report& report) const;

 private:
  std::span<const Tensor> inputs_;
  Survey reference_;
  Survey port_;
  PairedRun run_;
};

}  // namespace ulpscope
