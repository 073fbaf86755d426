#pragma once

// Captured MMAs as a report has them: by the product of the model that they work towards.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/exact/mma_captures.h"
#include "check/exact/mma_locator.h"

namespace ulpscope {

struct MmaSet {
  struct CaptureIndex {
    const MmaCaptures* group = nullptr;
    int64_t index = 0;
  };

  // The set's name in the report, such as "mma.x1.D".
  std::string name;
  std::optional<size_t> product;
  // Whether the port itself named the product.
  bool is_labelled = false;
  std::vector<CaptureIndex> members;
  // How many members are steps of the model, and what is wrong with the first that is not (a stray).
  int64_t steps = 0;
  std::string first_stray;

  // These return D as the port has it, and as a unit computes it from the port's A, B and C. The second returns nothing
  // if the unit lacks the formats.
  Tensor captured_d() const;
  std::optional<Tensor> computed_d(const MatrixUnit& unit) const;
};

// Returns one set for each group.
std::vector<MmaSet> whole_groups(std::span<const MmaCaptures> groups);

// Returns one set for each group whose label is a product. The instructions of the other groups are pooled, and then
// split by product. Those that have nothing in common with the model stay in their groups, unless they `are_suspect`:
// then they stand in for the first product that has no instructions.
std::vector<MmaSet> sort_by_product(std::span<const MmaCaptures> groups, const MmaLocator& locator,
                                    const ExactModel& model, bool are_suspect);

}  // namespace ulpscope
