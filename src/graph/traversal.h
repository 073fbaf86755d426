#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "graph/array.h"
#include "graph/graph.h"
#include "graph/schedule.h"

namespace ulpscope {

// The order of work that the evaluator and the verdict share: which nodes run, when constants load, and when values are
// freed. `Held` is the type that holds a value, and an empty one converts to false.
template <typename Held>
class Traversal {
 public:
  explicit Traversal(const Graph& graph) : graph_(graph) {}
  virtual ~Traversal() = default;

  // Computes the `wanted` values, and shows each to observe(). Nothing is kept past its last use.
  //
  // `known` has a place for each value of the graph, and holds the inputs. Any other value that it holds is not
  // computed again.
  void run(std::vector<Held> known, std::span<const ValueId> wanted) {
    known_ = std::move(known);
    is_stopped_ = false;
    unseen_.assign(known_.size(), false);
    for (const ValueId id : wanted) unseen_[id] = true;
    for (const ValueId id : wanted) {
      if (known_[id]) publish(id, known_[id]);
    }
    const std::vector<ScheduledNode> steps = schedule(graph_, wanted, [&](ValueId id) { return bool{known_[id]}; });
    planned(steps, wanted);
    for (size_t done = 0; done < steps.size() && !is_stopped_; ++done) {
      take(steps[done]);
      advanced(static_cast<double>(done + 1) / static_cast<double>(steps.size()));
    }
    if (is_stopped_) return;
    // A wanted constant that no node reads has not been loaded yet.
    for (const ValueId id : wanted) {
      if (unseen_[id]) fetch(id);
      known_[id] = {};
    }
  }

 protected:
  const Graph& graph() const { return graph_; }

  virtual Held load(ValueId id, const Tensor& constant) = 0;
  // The function may move from the operands, or overwrite those that are not shared.
  virtual std::vector<Held> compute(const Node& node, std::span<Held> operands) = 0;
  // Returns the Array in `value` that decides a branch.
  virtual Array as_condition(const Held& value) const = 0;
  // Sees a wanted value once it is known, and may replace it.
  virtual void observe(ValueId id, Held& value) = 0;
  // Ends the run after the current step. Nothing more is observed.
  void stop() { is_stopped_ = true; }
  virtual void planned(std::span<const ScheduledNode> /*steps*/, std::span<const ValueId> /*wanted*/) {}
  virtual void advanced(double /*fraction_done*/) {}

 private:
  void take(const ScheduledNode& step) {
    const Node& node = *step.node;
    std::vector<Held> results;
    try {
      if (is_taken(node.guard)) {
        std::vector<Held> operands;
        operands.reserve(node.inputs.size());
        for (const ValueId id : node.inputs) operands.push_back(fetch(id));
        for (const ValueId id : step.last_uses) {
          if (std::ranges::count(node.inputs, id) > 0) known_[id] = {};
        }
        results = compute(node, operands);
      }
    } catch (const Error& error) {
      fail("{}: {}", describe(graph_, node), error.what());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id != kNoValue && !known_[id]) publish(id, std::move(results[i]));
    }
    for (const ValueId id : step.last_uses) known_[id] = {};
  }

  bool is_taken(const Guard& guard) {
    if (guard.condition == kNoValue) return true;
    // The condition is empty if an enclosing branch was not taken.
    const Held held = fetch(guard.condition);
    if (!held) return false;
    const Array condition = as_condition(held);
    if (condition.size() != 1) fail("a branch needs one condition, not {}.", shape_text(condition.shape()));
    return (condition.at(0) != 0) == guard.when;
  }

  Held fetch(ValueId id) {
    if (id == kNoValue) return {};
    const auto& constant = graph_.values[id].constant;
    if (!known_[id] && constant) publish(id, load(id, *constant));
    return known_[id];
  }

  void publish(ValueId id, Held value) {
    known_[id] = std::move(value);
    if (unseen_[id] && !is_stopped_) observe(id, known_[id]);
    unseen_[id] = false;
  }

  const Graph& graph_;
  std::vector<Held> known_;
  std::vector<bool> unseen_;
  bool is_stopped_ = false;
};

}  // namespace ulpscope
