#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/context.h"
#include "numeric/precision.h"

namespace ulpscope {

// The Arithmetic for a node. Overrides match its operation, the names of its results, and the modules that it lies in.
Arithmetic arithmetic_of(const Graph& graph, const Node& node, const Precision& precision);

// Throws if the precision goes by the types of weights, and the graph does not have them.
void require_weight_types(const Graph& graph, const Precision& precision);

// The overrides that match no node, input or weight.
std::vector<const Precision::Override*> unused_overrides(const Graph& graph, const Precision& precision);

// The arithmetic of a port that computes in a given Precision. docs/precision.md states the rules.
class Emulation : public Context {
 public:
  Emulation(const Graph& graph, const Precision& precision);

  // Takes in the nodes and values that have been appended to the graph since the last call.
  void extend();

  // Before the evaluation: measure what the formats' ranges cost each value.
  void watch_ranges() { losses_.resize(graph_.values.size()); }
  const StageLosses& losses(ValueId id) const { return losses_[id]; }

  // `value` is one of the graph's own.
  Array admit(const Value& value, Array array) override;
  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override;

  // A stage, in the format that it is stored in. With scales, or in tf32, that is f32.
  Tensor stored(ValueId id, const Array& array) const;

 private:
  // The grid that a value lies on.
  struct Storage {
    Format format;
    bool scaled = false;
    bool flushed = false;

    bool operator==(const Storage&) const = default;
  };

  static Storage storage_in(const Arithmetic& arithmetic, Format declared);
  Arithmetic arithmetic_of_source(ValueId id, Format declared) const;
  bool only_moves_stored_values(const Node& node, std::span<const Array> inputs, const Storage& storage) const;
  Array store(ValueId id, const Array& array, const Arithmetic& arithmetic);

  const Graph& graph_;
  Precision precision_;
  size_t known_nodes_ = 0;
  // For each value, the indices of the nodes that read it as data.
  std::vector<std::vector<size_t>> readers_;
  std::vector<std::optional<Storage>> storage_;
  // Empty unless ranges are watched.
  std::vector<StageLosses> losses_;
  // The losses of nodes whose results are temporaries go to the next stage.
  StageLosses pending_;
};

}  // namespace ulpscope
