#pragma once

// Finds captured MMAs among the steps of a model. A kernel is free to group rows and columns into instructions, to
// exchange A and B, and to order the terms of one instruction. So a row or a column is known by the multiset of its
// values, and each result by its row, its column, its C and its D.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/exact/mma_captures.h"
#include "tensor/exact_model.h"

namespace ulpscope {

struct MmaLocation {
  // In the model's order: the stages that the instruction is a step towards, or else those that have its operands.
  std::vector<size_t> products;
  // Why it is no step.
  std::string fault;

  bool is_step() const { return fault.empty(); }
};

class MmaLocator {
 public:
  MmaLocator(const ExactModel& model, std::span<const MmaCaptures> captures);

  // Takes each step of a run.
  void visit(const MmaStep& step);
  // After the run.
  MmaLocation locate(const MmaCaptures& group, int64_t index) const;
  // The K of each product's steps, by its stage.
  const std::map<size_t, int64_t>& depths() const { return depths_; }

 private:
  struct Wanted {
    uint64_t key = 0;
    // The stages whose steps had it, a bit for each.
    uint64_t stages = 0;
  };

  // Where the key is in `wanted_`, or the size of that.
  size_t position_of(uint64_t key) const;
  uint64_t stages_with(uint64_t key) const { return wanted_[position_of(key)].stages; }
  bool mark(uint64_t key, size_t stage);
  void mark_step(const MmaStep& step, std::optional<size_t> label);

  std::map<size_t, int64_t> depths_;
  // Sorted by key.
  std::vector<Wanted> wanted_;
};

}  // namespace ulpscope
