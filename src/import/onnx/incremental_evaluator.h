#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "graph/emulation.h"

namespace ulpscope::onnx {

// Evaluates single values of a graph that is still growing. Each node runs only when a value needs it, and recent
// results are kept, so that one more iteration of a loop costs only that iteration.
class IncrementalEvaluator {
 public:
  // The graph and the precision must outlive the evaluator. Nodes and values may only be appended to the graph.
  IncrementalEvaluator(const Graph& graph, const Precision& precision) : graph_(graph), emulation_(graph, precision) {}

  // Gives an input its value.
  void bind(ValueId id, Array value);
  // Returns an empty Array for a value in a branch that is not taken.
  Array value(ValueId id);
  bool is_taken(const Guard& guard);

  // Once they are computed, these values stay until they have been released as often as they were held.
  void hold(std::span<const ValueId> values);
  void release(std::span<const ValueId> values);

 private:
  struct Slot {
    // The value is unset until it is computed, and again once it has been dropped.
    std::optional<Array> value;
    // The value of an input, before it is rounded.
    Array given;
    std::optional<size_t> writer;
    int holders = 0;
    // The number of times that the value occurs in `unheld_`.
    int mentions = 0;
  };

  void catch_up();
  bool is_settled(ValueId id) const { return id == kNoValue || slots_[id].value.has_value(); }
  // The guard's condition must be settled.
  bool passes(const Guard& guard) const;
  Array source(ValueId id);
  void run(const Node& node);
  void settle(ValueId id, Array value);
  void offer_to_drop(ValueId id);
  void drop_oldest();

  const Graph& graph_;
  Emulation emulation_;
  std::vector<Slot> slots_;
  size_t known_nodes_ = 0;
  // The large values that may be dropped, in the order in which they were last used.
  std::deque<ValueId> unheld_;
  size_t kept_bytes_ = 0;
};

}  // namespace ulpscope::onnx
