#include "noise/masks.h"

#include <algorithm>
#include <set>

#include "graph/operator.h"
#include "graph/ops/loops.h"
#include "noise/norm_rows.h"
#include "verdict/policy.h"

namespace ulpscope {

Array very_negative_part(const Array& values) {
  Array part;
  for (int64_t i = 0; values.is_float() && i < values.size(); ++i) {
    if (!(values.at(i) < policy::kMaskLevel)) continue;
    if (!part) part = ops::filled_like(values, 0, Element::f64);
    part.set(i, values.at(i));
  }
  return part;
}

Array mask_in_source(const Array& values) {
  // The levels of a mask are zero, the mask's value, and the sum of two masks.
  constexpr size_t kMostLevels = 3;
  Array part = very_negative_part(values);
  std::set<double> levels = {0};
  for (int64_t i = 0; i < part.size() && levels.size() <= kMostLevels; ++i) levels.insert(part.at(i));
  return levels.size() <= kMostLevels ? part : Array();
}

std::vector<Array> masks_after(const Node& node, std::span<const Ensemble> operands) {
  const bool is_linear = node.is(Family::addition) || node.op->role == Role::movement;
  const bool keeps_masks = is_linear || node.is(Family::scaling) || node.is(Family::clamp) || node.is(Family::cast);
  if (!keeps_masks || std::ranges::none_of(operands, [](const Ensemble& x) { return bool{x.mask}; })) return {};
  std::vector<Array> parts;
  for (const Ensemble& operand : operands) {
    const bool adds_scores = is_linear && operand && operand.exact.is_float() && !node.op->is_setting(parts.size());
    parts.push_back(operand.mask  ? operand.mask
                    : adds_scores ? ops::filled_like(operand.exact, 0, Element::f64)
                                  : operand.exact);
  }
  return Context().evaluate(node, parts);
}

}  // namespace ulpscope
