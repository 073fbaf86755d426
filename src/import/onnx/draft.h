#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "import/onnx/import.h"
#include "import/onnx/incremental_evaluator.h"

namespace ulpscope::onnx {

// Functions and loops can make a small file stand for any number of nodes.
inline constexpr int64_t kMaxNodes = 500'000;

// A sequence of tensors. It exists only during the import: the graph has just its elements.
struct Sequence {
  // The sequence's elements are the first `length` entries of this list. Sequences that grow out of each other share
  // the list.
  std::shared_ptr<std::vector<ValueId>> shared = std::make_shared<std::vector<ValueId>>();
  int64_t length = 0;
  // The condition under which the sequence has these elements. See Lowering::decide.
  ValueId premise = kNoValue;

  std::span<const ValueId> elements() const { return std::span(*shared).first(length); }
};

// A graph while it is imported. Its nodes are appended in an order that can be executed.
class Draft {
 public:
  explicit Draft(const OnnxRun* given) : run(given) {
    if (run != nullptr) evaluator.emplace(graph, run->precision);
  }
  Draft(const Draft&) = delete;

  // A name that is in use gets #2, #3 and so on.
  ValueId add_value(const std::string& wanted_name, bool temporary = false);
  // Counts nodes, or work that costs as much, against kMaxNodes.
  void spend(int64_t nodes);
  // Whether there is a run, and that run takes the guarded branch.
  bool reaches(const Guard& guard) { return evaluator && evaluator->is_taken(guard); }
  // Returns null if the value is a tensor.
  const Sequence* sequence(ValueId id) const;
  // Makes `to` stand for `from`, which may be a tensor or a sequence.
  void copy(ValueId from, ValueId to, const Node& owner);

  Graph graph;
  // The run and its evaluator are set only when the graph is imported for a particular run.
  const OnnxRun* run;
  std::optional<IncrementalEvaluator> evaluator;
  std::unordered_map<ValueId, Sequence> sequences;
  std::vector<RandomResult> random_results;
  // The names of the random results that the run needs and lacks.
  std::vector<std::string> unsupplied;

 private:
  std::unordered_map<std::string, int> name_uses_;
  int64_t spent_ = 0;
};

}  // namespace ulpscope::onnx
