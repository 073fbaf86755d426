#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/context.h"
#include "numeric/precision.h"

namespace ulpscope {

// Returns the Arithmetic for a node. Overrides match its operation, the names of its results, and the modules that it
// lies in.
Arithmetic arithmetic_of(const Graph& graph, const Node& node, const Precision& precision);

// Throws if the precision depends on the GGUF type of each weight, and the graph does not record those types.
void require_weight_types(const Graph& graph, const Precision& precision);

// Returns the overrides that match no node, input or weight.
std::vector<const Precision::Override*> unused_overrides(const Graph& graph, const Precision& precision);

// The arithmetic of a port that computes in a given Precision. docs/precision.md states the rules.
class Emulation : public Context {
 public:
  Emulation(const Graph& graph, const Precision& precision);

  // Takes in the nodes and values that have been appended to the graph since the last call.
  void extend();

  // Turns on the measurement of overflow and underflow for each value. It must be called before the evaluation.
  void watch_ranges() { losses_.resize(graph_.values.size()); }
  const StageLosses& losses(ValueId id) const { return losses_[id]; }

  // `value` must be a reference into the graph's own list of values.
  Array admit(const Value& value, Array array) override;
  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override;

  // Returns a stage in the format that it is stored in. A scaled format or tf32 is returned as f32.
  Tensor stored(ValueId id, const Array& array) const;

 private:
  // The set of representable numbers that a value was rounded to.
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
  // The list is empty unless ranges are watched.
  std::vector<StageLosses> losses_;
  // The losses of nodes whose results are temporaries go to the next stage.
  StageLosses pending_;
};

}  // namespace ulpscope
