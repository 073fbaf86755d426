#include "layout/infer.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/error.h"
#include "layout/codes.h"
#include "layout/index_map.h"
#include "layout/keys.h"
#include "layout/match.h"

namespace ulpscope {
namespace {

// A layout whose gaps or trailing bytes take more than this many slots for each element is not looked for.
constexpr int64_t kMostSlotsPerElement = 8;
constexpr int64_t kLongestTail = 4096;
constexpr int kLargestValue = 1024;

// Returns one key for each element, made from its values in all the examples.
std::vector<uint64_t> joint_keys(std::span<const PackingExample> examples,
                                 FunctionRef<Tensor(const PackingExample&)> values_of) {
  std::vector<uint64_t> keys = value_keys(values_of(examples[0]));
  for (const PackingExample& example : examples.subspan(1)) {
    const std::vector<uint64_t> more = value_keys(values_of(example));
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = mixed_key(3 * keys[i] + more[i] + 1);
  }
  return keys;
}

// Returns the slot of each element, if every key is in exactly one slot.
std::optional<std::vector<int64_t>> look_up_slots(std::span<const uint64_t> plain, std::span<const uint64_t> stored) {
  std::unordered_map<uint64_t, int64_t> index_of;
  for (const uint64_t key : plain) {
    if (!index_of.emplace(key, index_of.size()).second) return std::nullopt;
  }
  std::vector<int64_t> slots(plain.size(), -1);
  for (int64_t slot = 0; slot < std::ssize(stored); ++slot) {
    const auto found = index_of.find(stored[slot]);
    if (found == index_of.end()) continue;
    if (slots[found->second] >= 0) return std::nullopt;
    slots[found->second] = slot;
  }
  return std::ranges::min(slots) < 0 ? std::nullopt : std::optional(std::move(slots));
}

std::optional<Match> find_places(std::span<const uint64_t> plain, std::span<const uint64_t> stored) {
  if (std::optional<Match> match = match_keys(plain, stored.first(plain.size()))) return match;
  if (stored.size() == plain.size()) return std::nullopt;
  const std::optional<std::vector<int64_t>> slots = look_up_slots(plain, stored);
  const std::optional<Factoring> factoring = slots ? factor_slots(*slots) : std::nullopt;
  return factoring ? std::optional(Match{*factoring}) : std::nullopt;
}

// How often each whole number occurs in the first example, and their range in all.
struct ValueCounts {
  IntegerRange range = {kLargestValue, -kLargestValue};
  std::vector<int64_t> counts = std::vector<int64_t>(2 * kLargestValue + 1);
};

std::optional<ValueCounts> count_values(std::span<const PackingExample> examples) {
  ValueCounts result;
  for (const PackingExample& example : examples) {
    for (const double value : example.plain.values()) {
      if (!IntegerRange{-kLargestValue, kLargestValue}.holds(value)) return std::nullopt;
      const int whole = static_cast<int>(value);
      result.range = {std::min(result.range.low, whole), std::max(result.range.high, whole)};
      if (&example == examples.data()) ++result.counts[whole + kLargestValue];
    }
  }
  return result;
}

// Returns the codings of the values in `bits` bits for which the first example has enough of each code.
std::vector<Layout> possible_codes(const ValueCounts& values, const Bytes& packed, int bits) {
  std::array<int64_t, 256> code_counts = {};
  const Bytes codes = split_codes(packed, bits);
  for (const std::byte code : codes.span()) ++code_counts[static_cast<size_t>(code)];

  const auto [low, high] = values.range;
  std::vector<Layout> layouts;
  if (low < 0) layouts.push_back({.bits = bits, .is_signed = true});
  for (int offset = -low; offset + high < 1 << bits; ++offset) layouts.push_back({.bits = bits, .offset = offset});
  std::erase_if(layouts, [&](const Layout& layout) {
    for (int value = values.range.low; value <= values.range.high; ++value) {
      if (!value_range(layout).holds(value)) return true;
      if (values.counts[value + kLargestValue] > code_counts[code_of(layout, value)]) return true;
    }
    return false;
  });
  return layouts;
}

// Tries one reading of the packed bytes: `codes` has everything but the places.
std::optional<InferredLayout> infer_places(std::span<const PackingExample> examples,
                                           std::span<const uint64_t> plain_keys, const Layout& codes) {
  const std::vector<uint64_t> stored_keys = joint_keys(examples, [&](const PackingExample& example) {
    if (codes.bits == 0) return example.packed;
    const Bytes slots = split_codes(example.packed.codes(), codes.bits);
    return codes_to_values(codes, {Format::u8, {std::ssize(slots)}, slots});
  });
  const std::optional<Match> match = find_places(plain_keys, stored_keys);
  if (!match) return std::nullopt;

  const auto& [plain, packed] = examples[0];
  const int word_bits = 8 * bytes_of(packed.format());
  const int slot_bits = codes.bits > 0 ? codes.bits : word_bits;
  Shape stored_shape = packed.shape();
  if (!stored_shape.empty()) stored_shape.back() = stored_shape.back() * word_bits / slot_bits;
  InferredLayout result = {describe(match->factoring, plain.shape(), stored_shape, OpenSizes::slowest),
                           match->ambiguous};
  Layout& layout = result.layout;
  layout.bits = codes.bits;
  layout.offset = codes.offset;
  layout.is_signed = codes.is_signed;
  if (codes.bits > 0) layout.word = packed.format();
  const int64_t words = (IndexMap(layout, plain.shape()).slot_count() * slot_bits + word_bits - 1) / word_bits;
  result.extra_bytes = (packed.size() - words) * bytes_of(packed.format());
  return result;
}

}  // namespace

std::optional<InferredLayout> infer_layout(std::span<const PackingExample> examples) {
  const auto& [plain, packed] = examples[0];
  require(plain.size() >= 2 && plain.size() <= kMostMatched,
          "a layout is inferred from 2 to {} elements, and the shape is {}. Try an example of a few tiles.",
          kMostMatched, shape_text(plain.shape()));
  const auto may_hold = [&](int64_t slots) {
    return slots >= examples[0].plain.size() && slots <= kMostSlotsPerElement * examples[0].plain.size() + kLongestTail;
  };
  const std::vector<uint64_t> keys = joint_keys(examples, [](const PackingExample& example) { return example.plain; });
  if (may_hold(packed.size())) {
    if (std::optional<InferredLayout> whole = infer_places(examples, keys, {})) return whole;
  }

  const FormatInfo& word = info(packed.format());
  if (is_float(word.format) || word.bits != 8 * word.bytes) return std::nullopt;
  const std::optional<ValueCounts> values = count_values(examples);
  // The widest codes are tried first. Narrower codes would fit as well, with the bits that never change taken for gaps.
  for (int bits = 8; values && bits >= 1; --bits) {
    if (!may_hold(packed.size() * word.bits / bits)) continue;
    for (const Layout& codes : possible_codes(*values, packed.codes(), bits)) {
      if (std::optional<InferredLayout> result = infer_places(examples, keys, codes)) return result;
    }
  }
  return std::nullopt;
}

std::vector<Tensor> layout_probes(const Shape& shape, int low, Format format) {
  constexpr int64_t kMostProbed = 1 << 24;
  const int64_t size = element_count(shape);
  require(size >= 2 && size <= kMostProbed,
          "probes have 2 to {} elements, and the shape is {}. A few tiles are enough.", kMostProbed, shape_text(shape));
  require(round_to(low, format) == low && round_to(low + 1, format) == low + 1, "{} cannot hold the values {} and {}.",
          name_of(format), low, low + 1);
  std::vector<Tensor> probes;
  std::vector<double> values(size);
  const auto add = [&](int bit, int flip) {
    for (int64_t index = 0; index < size; ++index)
      values[index] = static_cast<double>(low + ((index >> bit & 1) ^ flip));
    probes.push_back(Tensor::from_values(format, shape, values));
  };
  for (int bit = 0; int64_t{1} << bit < size; ++bit) add(bit, 0);
  add(0, 1);
  return probes;
}

}  // namespace ulpscope
