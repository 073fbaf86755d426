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
  struct Member {
    const MmaCaptures* group = nullptr;
    int64_t index = 0;
  };

  // Such as "mma.x1.D".
  std::string name;
  std::optional<size_t> product;
  // Whether the port itself named the product.
  bool is_labelled = false;
  std::vector<Member> members;
  // How many of them are steps of the model, and what is amiss with the first that is not.
  int64_t steps = 0;
  std::string first_stray;

  // D as the port has it, and as a unit computes it from the port's A, B and C. The unit may lack the formats.
  Tensor captured_d() const;
  std::optional<Tensor> computed_d(const MatrixUnit& unit) const;
};

// A set for each group.
std::vector<MmaSet> whole_groups(std::span<const MmaCaptures> groups);

// A set for each group whose label is a product. The instructions of the other groups are pooled, and then split by
// product. Those that have nothing in common with the model stay in their groups, unless they `are_suspect`: then they
// stand in for the first product that has no instructions.
std::vector<MmaSet> sort_by_product(std::span<const MmaCaptures> groups, const MmaLocator& locator,
                                    const ExactModel& model, bool are_suspect);

}  // namespace ulpscope
