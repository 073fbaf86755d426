#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "explain/causes/variant.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// Which keys each query sees, with the keys on the last axis.
struct Mask {
  Array values;
  // For a boolean mask: whether true hides a key.
  bool true_hides = false;

  bool is_open(int64_t index) const {
    return values.is_float() ? values.at(index) >= policy::kMaskLevel : (values.at(index) != 0) != true_hides;
  }
  int64_t keys() const { return values.shape().back(); }

  // The most keys that any query sees.
  int64_t widest() const {
    int64_t most = 0;
    for (int64_t first = 0; first < values.size(); first += keys()) {
      int64_t open = 0;
      for (int64_t i = first; i < first + keys(); ++i) open += is_open(i) ? 1 : 0;
      most = std::max(most, open);
    }
    return most;
  }
};

// Moves the first and the last key of each open run outward by so many places: 1, 0 or -1.
struct Shift {
  int before;
  int after;
  std::string_view change;
};

constexpr auto kShifts = std::to_array<Shift>({
    {1, 0, "a mask that lets each query see one earlier key"},
    {0, 1, "a mask that lets each query see one later key"},
    {-1, 0, "a mask that hides each query's earliest key"},
    {0, -1, "a mask that hides each query's latest key"},
    {1, 1, "a mask that is one key wider on each side"},
    {-1, -1, "a mask that is one key narrower on each side"},
});

// A run that starts at the first key has an edge there only if it is as wide as the window gets.
Mask shifted(const Mask& mask, const Shift& shift, int64_t widest) {
  std::vector<double> values(mask.values.size());
  const double hidden = mask.values.is_float() ? -std::numeric_limits<double>::infinity() : mask.true_hides ? 1 : 0;
  for (int64_t first = 0; first < std::ssize(values); first += mask.keys()) {
    const int64_t end = first + mask.keys();
    int64_t open = 0;
    for (int64_t i = first; i < end; ++i) open += mask.is_open(i) ? 1 : 0;
    const bool slides = open == widest && open < mask.keys();
    for (int64_t i = first; i < end; ++i) {
      const bool left_open = i > first && mask.is_open(i - 1);
      const bool right_open = i + 1 < end && mask.is_open(i + 1);
      values[i] = mask.values.at(i);
      if (mask.is_open(i)) {
        const bool is_first = !left_open && (i > first || slides);
        const bool is_last = !right_open && (i + 1 < end || open < mask.keys());
        if ((shift.before < 0 && is_first) || (shift.after < 0 && is_last)) values[i] = hidden;
      } else if (shift.before > 0 && right_open) {
        values[i] = mask.values.at(i + 1);
      } else if (shift.after > 0 && left_open) {
        values[i] = mask.values.at(i - 1);
      }
    }
  }
  return {Array::of(mask.values.declared(), mask.values.shape(), values), mask.true_hides};
}

// `apply` builds the site with another mask, and `unmasked` without one.
void add_changes(const Site& site, const Mask& mask, const std::function<ValueId(Rewrite&, ValueId)>& apply,
                 std::function<ValueId(Rewrite&, double)> unmasked) {
  if (mask.values.rank() == 0) return;
  int64_t first_hidden = 0;
  while (first_hidden < mask.values.size() && mask.is_open(first_hidden)) ++first_hidden;
  if (first_hidden == mask.values.size()) return;
  const int64_t widest = mask.widest();
  for (const Shift& shift : kShifts) {
    const std::string window = widest < mask.keys() ? fmt::format(" (at most {} keys in place of {})",
                                                                  widest + shift.before + shift.after, widest)
                                                    : "";
    site.add({"mask_off_by_one", std::string(shift.change) + window,
              [mask, &shift, widest, apply](Rewrite& rewrite, double) {
                return apply(rewrite, rewrite.constant(shifted(mask, shift, widest).values));
              },
              kMayBeSmall});
  }
  site.add({"mask_missing", "leaving out the mask", std::move(unmasked)});
}

void add_to_fused_mask(const Site& site) {
  const Node& node = site.node;
  constexpr size_t kMaskOperand = 3;
  Node open = node;
  open.attributes.set("is_causal", int64_t{0});
  const bool is_causal = node.attributes.integer("is_causal", 0) != 0;
  if (site.input(kMaskOperand) != kNoValue) {
    add_changes(
        site, {site.history.value(site.input(kMaskOperand))},
        [&node](Rewrite& rewrite, ValueId mask) { return rewrite.with_operand(node, kMaskOperand, mask); },
        [&node](Rewrite& rewrite, double) { return rewrite.with_operand(node, kMaskOperand, kNoValue); });
  } else if (is_causal && site.input(kMaskOperand + 1) == kNoValue) {
    const auto length = [&](size_t operand) { return *(site.input_shape(operand).end() - 2); };
    Array causal(Element::i64, Format::boolean, {length(0), length(1)});
    for (int64_t i = 0; i < causal.size(); ++i) causal.writable<int64_t>()[i] = i % length(1) <= i / length(1) ? 1 : 0;
    add_changes(
        site, {causal},
        [open](Rewrite& rewrite, ValueId mask) { return rewrite.with_operand(open, kMaskOperand, mask); },
        [open](Rewrite& rewrite, double) { return rewrite.add(open); });
  }
}

}  // namespace

void add_mask_variants(const Site& site) {
  const Node& node = site.node;
  if (node.is("Attention")) return add_to_fused_mask(site);
  const auto attention = node.is_any_of({"Add", "Where"}) ? lift_attention(site.history, node) : std::nullopt;
  if (!attention) return;
  for (const auto& [masking, operand] : attention->maskings) {
    if (masking != &node) continue;
    const bool true_hides = node.is("Where") && !site.history.is_data(site.input(1));
    const ValueId scores = node.is("Add") ? site.input(1 - operand) : site.input(true_hides ? 2 : 1);
    add_changes(
        site, {site.history.value(site.input(operand)), true_hides},
        [&node, index = operand](Rewrite& rewrite, ValueId mask) { return rewrite.with_operand(node, index, mask); },
        [scores](Rewrite&, double) { return scores; });
  }
}

}  // namespace ulpscope
