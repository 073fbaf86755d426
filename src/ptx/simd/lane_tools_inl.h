// The LaneTools. Compiled once for each SIMD target, as part of lane_kernels.cpp.
#if defined(ULPSCOPE_PTX_SIMD_LANE_TOOLS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_PTX_SIMD_LANE_TOOLS_INL_H
#undef ULPSCOPE_PTX_SIMD_LANE_TOOLS_INL_H
#else
#define ULPSCOPE_PTX_SIMD_LANE_TOOLS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "ptx/simd/lane_loop_inl.h"
#include "ptx/simd/lane_tools.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::ptx::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using WordTag = hn::CappedTag<u32, 16>;
using Words = hn::Vec<WordTag>;

#undef ULPSCOPE_FOR_VECTORS_OF_LANES
#define ULPSCOPE_FOR_VECTORS_OF_LANES(i) \
  _Pragma("GCC unroll 4") for (size_t i = 0; (i) < kWarpSize; (i) += hn::Lanes(WordTag()))

template <typename T>
constexpr auto kLaneBits = [] {
  std::array<T, kWarpSize> bits = {};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

constexpr auto kLaneNumbers = [] {
  std::array<u32, kWarpSize> numbers = {};
  for (int lane = 0; lane < kWarpSize; ++lane) numbers[lane] = lane;
  return numbers;
}();

HWY_INLINE Words words(u32 value) { return hn::Set(WordTag(), value); }
HWY_INLINE Words words_at(const void* values, size_t first) {
  return hn::LoadU(WordTag(), static_cast<const u32*>(values) + first);
}
HWY_INLINE bool is_zero(Words values) { return hn::AllTrue(WordTag(), hn::Eq(values, words(0))); }

HWY_INLINE LaneMask lanes_of(hn::Mask<WordTag> mask, size_t first) {
  uint8_t bits[8] = {};
  hn::StoreMaskBits(WordTag(), mask, bits);
  return (LaneMask{bits[1]} << 8 | bits[0]) << first;
}

inline LaneMask equal_lanes(const u32* values, u32 value) {
  LaneMask lanes = 0;
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) lanes |= lanes_of(hn::Eq(words_at(values, i), words(value)), i);
  return lanes;
}

template <typename T>
void blend(void* kept, const void* values, LaneMask lanes) {
  auto* const results = static_cast<T*>(kept);
  ULPSCOPE_FOR_LANES(i) {
    const T taken = -static_cast<T>((kLaneBits<T>[i] & lanes) != 0);
    results[i] = (static_cast<const T*>(values)[i] & taken) | (results[i] & ~taken);
  }
}

template <bool kIsWide>
Located locate(const void* addresses, const OffsetBounds& bounds, u32* offsets) {
  const auto* const halves = static_cast<const u32*>(addresses);
  const OffsetBounds own = bounds;
  const Words first = words(halves[0]);
  Words gaps = words(0);
  Words spread = words(0);
  LaneMask inside = 0;
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) {
    Words low = words_at(halves, i);
    Words high = words(0);
    if constexpr (kIsWide) hn::LoadInterleaved2(WordTag(), halves + 2 * i, low, high);
    const Words offset = hn::Add(low, words(own.shift));
    if constexpr (kIsWide)
      high = hn::Sub(hn::Add(high, words(own.shift >> 32)), hn::VecFromMask(WordTag(), hn::Lt(offset, low)));
    const Words stray = hn::Or(high, hn::And(hn::Add(offset, words(own.base)), words(own.alignment - 1)));
    inside |= lanes_of(hn::AndNot(hn::Gt(offset, words(own.last)), hn::Eq(stray, words(0))), i);
    const Words distance = hn::Sub(low, first);
    spread = hn::Or(spread, distance);
    gaps = hn::Or(gaps, hn::Xor(distance, hn::Mul(words_at(kLaneNumbers.data(), i), words(own.size))));
    hn::StoreU(offset, WordTag(), offsets + i);
  }
  return {inside, is_zero(gaps), is_zero(spread)};
}

inline OffsetRange reach(const u32* offsets, LaneMask lanes, u32 base, u32* moved) {
  Words low = words(UINT32_MAX);
  Words high = words(0);
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) {
    const Words offset = hn::Add(words_at(offsets, i), words(base));
    const auto is_taken = hn::TestBit(words(lanes), words_at(kLaneBits<u32>.data(), i));
    low = hn::IfThenElse(is_taken, hn::Min(low, offset), low);
    high = hn::IfThenElse(is_taken, hn::Max(high, offset), high);
    hn::StoreU(offset, WordTag(), moved + i);
  }
  return {hn::GetLane(hn::MinOfLanes(WordTag(), low)), hn::GetLane(hn::MaxOfLanes(WordTag(), high))};
}

HWY_INLINE u32 vector_bytes() { return hn::Lanes(WordTag()) * sizeof(u32); }

// Neighbouring lanes mostly read within a window of one vector's size. A load of that and a permutation then cost a
// fraction of a gather instruction. This tells whether the distances from a window's start are those of words in it.
HWY_INLINE bool lie_in_window(Words distances) {
  return is_zero(hn::AndNot(words(vector_bytes() - sizeof(u32)), distances));
}

HWY_INLINE Words from_window(const void* memory, u32 start, Words indices) {
  return hn::TableLookupLanes(words_at(static_cast<const std::byte*>(memory) + start, 0),
                              hn::IndicesFromVec(WordTag(), indices));
}

HWY_INLINE Words from_offsets(const void* memory, Words offsets) {
  return hn::GatherOffset(WordTag(), static_cast<const u32*>(memory),
                          hn::BitCast(hn::RebindToSigned<WordTag>(), offsets));
}

HWY_INLINE Words gathered(const void* memory, u32 size, const u32* offsets, size_t first) {
  const u32 start = std::min(offsets[first], size - vector_bytes());
  const Words distances = hn::Sub(words_at(offsets, first), words(start));
  if (size >= vector_bytes() && lie_in_window(distances))
    return from_window(memory, start, hn::ShiftRight<2>(distances));
  return from_offsets(memory, words_at(offsets, first));
}

inline void gather(const void* memory, u32 size, const u32* offsets, u32* values) {
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) hn::StoreU(gathered(memory, size, offsets, i), WordTag(), values + i);
}

inline bool are_zeros(const void* memory, u32 size, const u32* offsets) {
  Words any = words(0);
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) any = hn::Or(any, gathered(memory, size, offsets, i));
  return is_zero(any);
}

inline bool find_pattern(const u32* addresses, WordPattern& pattern) {
  pattern.reach = reach(addresses, kAllLanes, 0, pattern.addresses.data());
  Words all_distances = words(0);
  Words spread = words(0);
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) {
    const Words distances = hn::Sub(words_at(addresses, i), words(addresses[i]));
    hn::StoreU(hn::ShiftRight<2>(distances), WordTag(), pattern.indices.data() + i);
    all_distances = hn::Or(all_distances, distances);
    spread = hn::Or(spread, hn::Xor(words_at(addresses, i), words(addresses[0])));
  }
  pattern.is_near = lie_in_window(all_distances);
  return is_zero(hn::And(spread, words(sizeof(u32) - 1)));
}

template <bool kIsNear>
HWY_INLINE Words word_of_pattern(const void* memory, const WordPattern& pattern, u32 shift, size_t first) {
  if (kIsNear) return from_window(memory, pattern.addresses[first] + shift, words_at(pattern.indices.data(), first));
  return from_offsets(memory, hn::Add(words_at(pattern.addresses.data(), first), words(shift)));
}

template <bool kIsNear>
HWY_INLINE bool load_by_pattern(const u32* addresses, u32 displacement, const WordPattern& pattern, u32* moved,
                                u32* values) {
  const u32 shift = displacement - pattern.base;
  Words faults = words(0);
  ULPSCOPE_FOR_VECTORS_OF_LANES(i)
  faults = hn::Or(faults, hn::Xor(words_at(addresses, i), words_at(pattern.addresses.data(), i)));
  Words loaded[kWarpSize / hn::MaxLanes(WordTag())];
  ULPSCOPE_FOR_VECTORS_OF_LANES(i)
  loaded[i / hn::Lanes(WordTag())] = word_of_pattern<kIsNear>(pattern.data, pattern, shift, i);
  if (pattern.states != nullptr) {
    ULPSCOPE_FOR_VECTORS_OF_LANES(i)
    faults = hn::Or(faults, word_of_pattern<kIsNear>(pattern.states, pattern, shift, i));
  }
  if (!is_zero(faults)) return false;
  const Words to_detector = words(displacement + pattern.shift);
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) {
    hn::StoreU(hn::Add(words_at(addresses, i), to_detector), WordTag(), moved + i);
    hn::StoreU(loaded[i / hn::Lanes(WordTag())], WordTag(), values + i);
  }
  return true;
}

inline bool load_words(const u32* addresses, u32 displacement, const WordPattern& pattern, u32* moved, u32* values) {
  static_assert(sizeof(Words) <= kWordOverread);
  const u32 lowest = pattern.reach.low + displacement;
  const uint64_t end = uint64_t{lowest - pattern.base} + (pattern.reach.high - pattern.reach.low) + sizeof(u32);
  if (lowest % sizeof(u32) != 0 || end > pattern.size) return false;
  return pattern.is_near ? load_by_pattern<true>(addresses, displacement, pattern, moved, values)
                         : load_by_pattern<false>(addresses, displacement, pattern, moved, values);
}

inline void split_quads(const u32* vectors, u32* const* registers) {
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) {
    Words x, y, z, w;
    hn::LoadInterleaved4(WordTag(), vectors + 4 * i, x, y, z, w);
    hn::StoreU(x, WordTag(), registers[0] + i);
    hn::StoreU(y, WordTag(), registers[1] + i);
    hn::StoreU(z, WordTag(), registers[2] + i);
    hn::StoreU(w, WordTag(), registers[3] + i);
  }
}

inline void join_quads(const u32* const* registers, u32* vectors) {
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) {
    hn::StoreInterleaved4(words_at(registers[0], i), words_at(registers[1], i), words_at(registers[2], i),
                          words_at(registers[3], i), WordTag(), vectors + 4 * i);
  }
}

inline void raise_words(u32* values, const u32* others, size_t count) {
  for (size_t i = 0; i < count; i += hn::Lanes(WordTag()))
    hn::StoreU(hn::Max(words_at(values, i), words_at(others, i)), WordTag(), values + i);
}

inline LaneMask replace(void* memory, const u32* values) {
  LaneMask kept = 0;
  ULPSCOPE_FOR_VECTORS_OF_LANES(i) {
    kept |= lanes_of(hn::Eq(words_at(memory, i), words_at(values, i)), i);
    hn::StoreU(words_at(values, i), WordTag(), static_cast<u32*>(memory) + i);
  }
  return ~kept;
}

inline const LaneTools* tools_of_target() {
  static constexpr LaneTools kTools = {equal_lanes, blend<u32>, blend<u64>,  locate<false>, locate<true>,
                                       reach,       gather,     are_zeros,   find_pattern,  load_words,
                                       split_quads, join_quads, raise_words, replace};
  return &kTools;
}

}  // namespace ulpscope::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
