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
  // The stages that the instruction is a step towards, or else those that have its operands. They are in the model's
  // order.
  std::vector<size_t> products;
  // Why the instruction is not a step of the model. It is empty if it is one.
  std::string fault;

  bool is_step() const { return fault.empty(); }
};

class MmaLocator {
 public:
  MmaLocator(const ExactModel& model, std::span<const MmaCaptures> captures);

  // Takes each step of a run.
  void visit(const MmaStep& step);
  // Locates one captured instruction. Call it once every step of the run has been visited.
  MmaLocation locate(const MmaCaptures& group, int64_t index) const;
  // The K of each product's steps, by its stage.
  const std::map<size_t, int64_t>& depths() const { return depths_; }

 private:
  struct WantedKey {
    uint64_t key = 0;
    // The stages whose steps had this key, with a bit for each stage.
    uint64_t stages = 0;
  };

  // Returns the index of the key in `wanted_`, or the size of `wanted_` if it is absent.
  size_t position_of(uint64_t key) const;
  uint64_t stages_with(uint64_t key) const { return wanted_[position_of(key)].stages; }
  bool mark(uint64_t key, size_t stage);
  void mark_step(const MmaStep& step, std::optional<size_t> label);

  std::map<size_t, int64_t> depths_;
  // The keys of the captured instructions, sorted.
  std::vector<WantedKey> wanted_;
};

}  // namespace ulpscope
