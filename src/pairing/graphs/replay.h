#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "pairing/graphs/survey.h"

namespace ulpscope {

// The landmarks of a survey, computed again when they are asked for and kept only while they may be needed.
class PartialRun {
 public:
  explicit PartialRun(const Survey& survey);

  // Computes, in one go, those below `end` that are missing from `first` on.
  void prepare(size_t first, size_t end);
  // Empty if it cannot be computed from the values that were pinned.
  Array value(size_t landmark);
  // Gives a landmark other values for good. Those that were computed from it stay until drop_from().
  void pin(size_t landmark, const Array& values);
  // What the `wanted` descendants would be if the landmark had these values. Every one between must be among them.
  std::vector<Array> what_if(size_t landmark, const Array& values, std::span<const size_t> wanted) const;

  // Lets go of those from `first` on that are not pinned.
  void drop_from(size_t first);
  // Lets go of those that nothing from `first` on reads.
  void drop_before(size_t first);

 private:
  // Shows `observe` the `wanted` landmarks, as far as they can be computed.
  void fill(std::span<const size_t> wanted, FunctionRef<Array(ValueId)> known,
            FunctionRef<void(ValueId, const Array&)> observe) const;
  void compute(std::vector<size_t> pending);
  Array shaped_for(size_t landmark, const Array& values) const;

  const Survey& survey_;
  std::vector<Array> known_;
  std::vector<bool> pinned_;
};

}  // namespace ulpscope
