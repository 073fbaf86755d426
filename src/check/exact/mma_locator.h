#pragma once

// Finds captured MMAs among the steps of a model. A kernel is free to group rows and columns into instructions, to
// exchange A and B, and to order the terms of one instruction. So a row or a column is known by the multiset of its
// values, and each result by its row, its column, its C and its D.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/exact/mma_captures.h"
#include "tensor/exact_model.h"

namespace ulpscope {

struct MmaLocations {
  // For each stage, how many instructions are steps towards it.
  std::vector<int64_t> by_stage;
  // What is amiss with the first instruction that is no step. Empty if all are. Without a label, those that have
  // neither A nor B in common with the model are passed over.
  std::string first_stray;
};

class MmaLocator {
 public:
  MmaLocator(const ExactModel& model, std::span<const MmaCaptures> captures);

  // Takes each step of a run.
  void visit(const MmaStep& step);
  // After the run.
  MmaLocations locate(const MmaCaptures& captures) const;

 private:
  struct Wanted {
    uint64_t key = 0;
    // The first stage whose steps had it.
    std::optional<uint32_t> stage;
  };

  // Where the key is in `wanted_`, or the size of that.
  size_t position_of(uint64_t key) const;
  std::optional<size_t> stage_with(uint64_t key) const { return wanted_[position_of(key)].stage; }
  bool mark(uint64_t key, size_t stage);
  void mark_step(const MmaStep& step, std::optional<size_t> label);

  const ExactModel& model_;
  // Sorted by key.
  std::vector<Wanted> wanted_;
};

}  // namespace ulpscope
