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

// `shape` is [queries, keys].
Array causal_mask(const Shape& shape) {
  Array causal(Element::i64, Format::boolean, shape);
  for (int64_t i = 0; i < causal.size(); ++i) causal.writable<int64_t>()[i] = i % shape[1] <= i / shape[1] ? 1 : 0;
  return causal;
}

}  // namespace

void add_mask_variants(const Site& site) {
  const auto lifted = lift_attention(site.history, site.node, site.shape_of());
  if (!lifted) return;
  const AttentionParameters& attention = lifted->parameters;
  if (attention.mask == kNoValue && !attention.causal_mask) return;
  const Mask mask{attention.causal_mask ? causal_mask(*attention.causal_mask) : site.history.value(attention.mask),
                  attention.true_hides};
  if (mask.values.rank() == 0) return;
  int64_t first_hidden = 0;
  while (first_hidden < mask.values.size() && mask.is_open(first_hidden)) ++first_hidden;
  if (first_hidden == mask.values.size()) return;
  const auto unmasked =
      lifted->with(&AttentionParameters::mask, kNoValue).with(&AttentionParameters::causal_mask, std::nullopt);
  const int64_t widest = mask.widest();
  for (const Shift& shift : kShifts) {
    const std::string window = widest < mask.keys() ? fmt::format(" (at most {} keys in place of {})",
                                                                  widest + shift.before + shift.after, widest)
                                                    : "";
    site.add({"mask_off_by_one", std::string(shift.change) + window,
              [mask, &shift, widest, unmasked](Rewrite& rewrite, double) {
                const ValueId other = rewrite.constant(shifted(mask, shift, widest).values);
                return unmasked.with(&AttentionParameters::mask, other).build(rewrite);
              },
              kMayBeSmall});
  }
  site.add({"mask_missing", "leaving out the mask", building(unmasked)});
}

}  // namespace ulpscope
