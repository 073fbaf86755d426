#include "layout/verify.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "layout/codes.h"
#include "layout/keys.h"
#include "layout/moves.h"
#include "layout/packed_shape.h"
#include "layout/packing.h"
#include "layout/scales.h"

namespace ulpscope {
namespace {

constexpr int64_t kMostProved = int64_t{1} << 27;

RoundTrip round_trip(const Layout& layout, const Shape& shape, bool is_random) {
  const IntegerRange range = layout.bits > 0 ? value_range(layout) : IntegerRange{INT16_MIN, INT16_MAX};
  std::vector<int16_t> values(element_count(shape), std::clamp(0, range.low, range.high));
  std::minstd_rand generator(1);
  if (is_random) std::ranges::generate(values, [&] { return range.low + generator() % (range.high - range.low + 1); });
  const Tensor plain(Format::i16, shape, Bytes::adopt(values));
  // Values that fit i8 are packed as i8, which is what users have, since the format picks the code path.
  const Tensor narrow(Format::i8, shape, Bytes::adopt(std::vector<int8_t>(values.begin(), values.end())));
  const bool is_narrow = layout.bits > 0 && value_format(layout) == Format::i8;
  const Tensor packed = pack(layout, is_narrow ? narrow : plain).tensor;

  std::vector<float> returned(values.size());
  unpack(layout, packed, shape).read(0, returned);
  RoundTrip result = {is_random ? "random" : "zero"};
  for (size_t i = 0; i < values.size(); ++i) result.changed += returned[i] != values[i] ? 1 : 0;
  return result;
}

void count_fault(PackingFaults& faults, const Shape& at) {
  if (faults.count++ == 0) faults.low = faults.high = at;
  std::ranges::transform(faults.low, at, faults.low.begin(), std::ranges::min);
  std::ranges::transform(faults.high, at, faults.high.begin(), std::ranges::max);
}

void step_row_major(Shape& at, const Shape& shape) {
  for (size_t axis = at.size(); axis-- > 0; at[axis] = 0) {
    if (++at[axis] < shape[axis]) return;
  }
}

double value_at(const Tensor& tensor, int64_t index) {
  double value = 0;
  tensor.read(index, std::span(&value, 1));
  return value;
}

// Returns the slot of each element of `shape` when the tensor is cut or padded to `tiles`, or -1 if it is cut off.
Tensor slots_within(const Layout& layout, const Shape& tiles, const Shape& shape) {
  constexpr uint8_t kMinusOne = 0xFF;
  std::vector<int64_t> slots;
  if (element_count(tiles) > 0) slots = IndexMap(layout, tiles).slots();
  return resized({Format::i64, tiles, Bytes::adopt(std::move(slots))}, shape, kMinusOne);
}

// `stored` has the value of each slot, and `slots` the slot of each value.
void compare_slots(const Layout& layout, const Tensor& values, const Tensor& stored, const Bytes& slots,
                   int64_t most_listed, PackingAudit& audit) {
  const std::vector<uint64_t> expected_keys = value_keys(values);
  const std::vector<uint64_t> found_keys = value_keys(stored);
  const std::vector<double> numbers = layout.bits > 0 ? values.values() : std::vector<double>();
  const IntegerRange range = value_range(layout);
  uint64_t balance = 0;
  Shape at(values.shape().size());
  for (int64_t index = 0; index < values.size(); ++index, step_row_major(at, values.shape())) {
    const auto slot = load_unaligned<int64_t>(slots.data() + index * sizeof(int64_t));
    const bool has_slot = slot >= 0 && slot < stored.size();
    if (has_slot && expected_keys[index] == found_keys[slot]) continue;
    const bool has_code = layout.bits == 0 || range.holds(numbers[index]);
    if (has_slot && has_code) balance += expected_keys[index] - found_keys[slot];
    PackingFaults& faults = !has_slot ? audit.dropped : has_code ? audit.misplaced : audit.out_of_range;
    count_fault(faults, at);
    if (faults.count > most_listed) continue;
    faults.first.push_back({at, value_at(values, index), has_slot ? std::optional(slot) : std::nullopt,
                            has_slot ? value_at(stored, slot) : 0});
  }
  audit.only_moved = audit.misplaced.count > 0 && balance == 0;
}

}  // namespace

bool LayoutProof::passed() const {
  return slots.is_bijection() && std::ranges::none_of(round_trips, &RoundTrip::changed);
}

LayoutProof prove_layout(const Layout& layout, const Shape& shape) {
  require_whole_tiles(layout, shape);
  const IndexMap map(layout, padded_shape(layout, shape));
  require(std::max(map.size(), map.slot_count()) <= kMostProved,
          "{} elements in {} slots are past the limit of {}. Try a smaller --shape.", map.size(), map.slot_count(),
          kMostProved);
  LayoutProof proof = {map.shape(), count_slots(map)};
  if (proof.slots.collisions == 0)
    proof.round_trips = {round_trip(layout, shape, false), round_trip(layout, shape, true)};
  return proof;
}

bool PackingAudit::passed() const {
  return expected_size == found_size && dropped.count + misplaced.count + out_of_range.count + wrong_scales == 0;
}

PackingAudit audit_packing(const Layout& layout, const Tensor& plain, const Tensor& packed, int64_t most_listed) {
  const Shape padded = padded_shape(layout, plain.shape());
  const Shape truncated = truncated_shape(layout, plain.shape());
  PackingAudit audit = {stored_size(layout, padded), stored_size(layout, packed)};
  // A packer that ignores the part of a tile at an edge writes just the size of the whole ones.
  const bool is_truncated = audit.found_size != audit.expected_size && element_count(truncated) > 0 &&
                            audit.found_size == stored_size(layout, truncated);
  const Shape& tiles = is_truncated ? truncated : padded;

  Tensor values = plain;
  Tensor stored = packed;
  if (layout.scale != LayoutScale::none) {
    // Without the right size, there is no telling the scales from the codes.
    if (audit.found_size != stored_size(layout, tiles)) return audit;
    if (is_float(plain.format())) {
      values = resized(extract_scales(layout.scale, resized(plain, padded), 1).values, plain.shape());
      const std::vector<float> expected = extract_scales(layout.scale, resized(plain, tiles), 1).scales;
      const std::vector<float> found = detach_scales(layout.scale, packed.codes()).scales;
      for (size_t i = 0; i < found.size(); ++i) audit.wrong_scales += found[i] != expected[i] ? 1 : 0;
    }
  }
  if (layout.bits > 0) {
    const Bytes codes = split_codes(detach_scales(layout.scale, packed.codes()).codes, layout.bits);
    stored = codes_to_values(layout, {Format::u8, {std::ssize(codes)}, codes});
  }

  compare_slots(layout, values, stored, slots_within(layout, tiles, plain.shape()).codes(), most_listed, audit);
  return audit;
}

}  // namespace ulpscope
