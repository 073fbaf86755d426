#pragma once

#include <optional>
#include <vector>

#include "explain/causes/textbook.h"
#include "explain/causes/trial.h"
#include "verdict/report.h"

namespace ulpscope {

// Tests whether a value leaves the range of the port's format in the region of a stage that differs.
class RangeLossSearch {
 public:
  explicit RangeLossSearch(const Trial& trial) : trial_(trial) {}

  // Tries the model's own values, and then each textbook formula in all the nodes that it applies to at once.
  std::optional<Finding> find_in_all_nodes();
  // Tries each formula in one node at a time, where find_in_all_nodes() has seen it lose values in several.
  std::optional<Finding> find_in_one_node() const;

 private:
  struct LossyFormula {
    const TextbookFormula* formula;
    std::vector<const Node*> nodes;
  };

  Format format() const { return trial_.history().precision().base.stored_format(Format::f32); }

  const Trial& trial_;
  std::vector<LossyFormula> lossy_formulas_;
};

}  // namespace ulpscope
