#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <set>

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
  double hidden() const { return values.is_float() ? -std::numeric_limits<double>::infinity() : true_hides ? 1 : 0; }
  int64_t keys() const { return values.shape().back(); }

  // Returns the largest number of keys that any query sees.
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

// A change to each run of visible keys. Its first key moves outward by `before` places and its last key by `after`,
// each of which is 1, 0 or -1.
struct MaskShift {
  int before;
  int after;
  std::string_view change;
};

constexpr auto kShifts = std::to_array<MaskShift>({
    {1, 0, "a mask that lets each query see one earlier key"},
    {0, 1, "a mask that lets each query see one later key"},
    {-1, 0, "a mask that hides each query's earliest key"},
    {0, -1, "a mask that hides each query's latest key"},
    {1, 1, "a mask that is one key wider on each side"},
    {-1, -1, "a mask that is one key narrower on each side"},
});

// A run of visible keys that starts at key 0 has an edge of the window there only if it has `widest` keys.
Mask shifted(const Mask& mask, const MaskShift& shift, int64_t widest) {
  std::vector<double> values(mask.values.size());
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
        if ((shift.before < 0 && is_first) || (shift.after < 0 && is_last)) values[i] = mask.hidden();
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

struct MaskedAttention {
  Mask mask;
  Lifted<AttentionParameters> unmasked;

  // The changed mask may be large, so it is made only when the variant is built.
  BuildVariant with(std::function<Mask(const Mask&)> change) const {
    return [own = *this, change = std::move(change)](Rewrite& rewrite, double) {
      return own.unmasked.with(&AttentionParameters::mask, rewrite.constant(change(own.mask).values)).build(rewrite);
    };
  }
};

std::optional<MaskedAttention> masked_attention(const Site& site) {
  const auto lifted = lift_attention(site.history, site.node, site.shape_of());
  if (!lifted) return std::nullopt;
  const AttentionParameters& attention = lifted->parameters;
  if (attention.mask == kNoValue && !attention.causal_mask) return std::nullopt;
  const Mask mask{attention.causal_mask ? causal_mask(*attention.causal_mask) : site.history.value(attention.mask),
                  attention.true_hides};
  int64_t first_hidden = 0;
  while (first_hidden < mask.values.size() && mask.is_open(first_hidden)) ++first_hidden;
  if (mask.values.rank() == 0 || first_hidden == mask.values.size()) return std::nullopt;
  return MaskedAttention{
      mask, lifted->with(&AttentionParameters::mask, kNoValue).with(&AttentionParameters::causal_mask, std::nullopt)};
}

// Returns a mask in which each query sees `window` keys. They end at the latest key that it sees now, or with
// `starts_at_first_key` at the key that has the query's own index.
Mask windowed(const Mask& mask, int64_t window, bool starts_at_first_key) {
  std::vector<double> values(mask.values.size());
  const int64_t queries = mask.values.rank() > 1 ? mask.values.shape().end()[-2] : 1;
  for (int64_t row = 0; row * mask.keys() < std::ssize(values); ++row) {
    const int64_t first = row * mask.keys();
    int64_t latest = mask.keys() - 1;
    while (latest > 0 && !mask.is_open(first + latest)) --latest;
    const double open = mask.values.at(first + latest);
    if (starts_at_first_key) latest = row % queries;
    for (int64_t key = 0; key < mask.keys(); ++key)
      values[first + key] = key <= latest && latest - key < window ? open : mask.hidden();
  }
  return {Array::of(mask.values.declared(), mask.values.shape(), values), mask.true_hides};
}

}  // namespace

void add_mask_mutations(const Site& site) {
  const auto attention = masked_attention(site);
  const Shape& shape = site.shape();
  constexpr std::string_view kCausal = "a causal mask where the model has none";
  if (site.node.is("Attention") && !attention)
    site.add_attribute_change("mask_added", std::string(kCausal), "is_causal", int64_t{1});
  if (site.node.is("Softmax") && shape.size() > 1 && shape.back() == shape.end()[-2]) {
    site.add({"mask_added", std::string(kCausal), [&node = site.node, keys = shape.back()](Rewrite& rewrite, double) {
                const ValueId hidden = rewrite.number(-std::numeric_limits<double>::infinity());
                return rewrite.with_operand(
                    node, 0,
                    rewrite.op("Where", {rewrite.constant(causal_mask({keys, keys})), node.inputs[0], hidden}));
              }});
  }
  if (!attention) return;
  const int64_t keys = attention->mask.keys();
  const int64_t widest = attention->mask.widest();
  const auto add = [&](std::string change, int64_t window, bool starts_at_first_key = false) {
    site.add({"mask_window", std::move(change),
              attention->with([=](const Mask& mask) { return windowed(mask, window, starts_at_first_key); })});
  };
  if (widest < keys) add(fmt::format("a mask that shows all earlier keys in place of {}", widest), keys);
  // The first query that a narrower window affects has the window's width as its index.
  const std::set<int64_t> windows = {site.first_token.value_or(widest), widest / 2, 2 * widest};
  for (const int64_t window : windows) {
    if (window > 0 && window < keys && std::abs(window - widest) > 1)
      add(fmt::format("a sliding window of {} keys in place of {}", window, widest), window);
  }
  if (keys > 1 && attention->mask.is_open(1))
    add("a causal mask that starts at the first key, in place of ending at the last", keys, true);
}

void add_mask_variants(const Site& site) {
  const auto attention = masked_attention(site);
  if (!attention) return;
  const Mask& mask = attention->mask;
  const int64_t widest = mask.widest();
  for (const MaskShift& shift : kShifts) {
    const std::string window = widest < mask.keys() ? fmt::format(" (at most {} keys in place of {})",
                                                                  widest + shift.before + shift.after, widest)
                                                    : "";
    site.add({"mask_off_by_one", std::string(shift.change) + window,
              attention->with([&shift, widest](const Mask& own) { return shifted(own, shift, widest); }), kMayBeSmall});
  }
  site.add_omission({"mask_missing", "leaving out the mask", building(attention->unmasked)});
}

}  // namespace ulpscope
