#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "pairing/graphs/graph_run.h"

namespace ulpscope {

// The data stages of a graph run, computed again when they are asked for and kept only while they may be needed.
class PartialRun {
 public:
  explicit PartialRun(const GraphRun& graph_run);

  // Computes the missing data stages in [first, end) in a single run.
  void prepare(size_t first, size_t end);
  // Returns an empty array if the data stage cannot be computed from the values that were pinned.
  Array value(size_t data_stage);
  // Replaces the values of a data stage permanently. Data stages that were computed from it stay as they are until
  // drop_from().
  void pin(size_t data_stage, const Array& values);
  // Returns what the `wanted` descendants would be if the data stage had these values. Every data stage on a path to
  // them must be wanted too.
  std::vector<Array> what_if(size_t data_stage, const Array& values, std::span<const size_t> wanted) const;

  // Frees the data stages from `first` on that are not pinned.
  void drop_from(size_t first);
  // Frees the data stages before `first` that nothing from `first` on reads.
  void drop_before(size_t first);

 private:
  // Shows `observe` the `wanted` data stages, as far as they can be computed.
  void fill(std::span<const size_t> wanted, FunctionRef<Array(ValueId)> known,
            FunctionRef<void(ValueId, const Array&)> observe) const;
  void compute(std::vector<size_t> pending);
  Array shaped_for(size_t data_stage, const Array& values) const;

  const GraphRun& graph_run_;
  std::vector<Array> known_;
  std::vector<bool> pinned_;
};

}  // namespace ulpscope
