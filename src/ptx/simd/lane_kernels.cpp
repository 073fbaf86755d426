#include "ptx/simd/lane_kernels.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ptx/simd/lane_kernels.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/highway.h>

#include "ptx/simd/float_kernels_inl.h"
#include "ptx/simd/integer_kernels_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::ptx::HWY_NAMESPACE {

template <typename T>
constexpr auto kLaneBits = [] {
  std::array<T, kWarpSize> bits = {};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

LaneMask equal_lanes(const u32* values, u32 value) {
  LaneMask lanes = 0;
  ULPSCOPE_FOR_LANES(i) lanes |= -static_cast<u32>(values[i] == value) & kLaneBits<u32>[i];
  return lanes;
}

LaneMask true_lanes(const u32* predicate) {
  LaneMask lanes = 0;
  ULPSCOPE_FOR_LANES(i) lanes |= -predicate[i] & kLaneBits<u32>[i];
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

template <typename T>
Located locate(const void* addresses, const Bounds& bounds, u64* offsets) {
  const auto* const values = static_cast<const T*>(addresses);
  const auto shift = static_cast<T>(bounds.shift);
  const auto last = static_cast<T>(bounds.last);
  const T misalignment = bounds.alignment - 1;
  const u32 size = bounds.size;
  const T first = values[0];
  T outside = 0;
  T gaps = 0;
  T spread = 0;
  ULPSCOPE_FOR_LANES(i) {
    const T offset = values[i] + shift;
    outside |= -static_cast<T>((offset > last) | ((offset & misalignment) != 0)) & kLaneBits<T>[i];
    gaps |= values[i] - first - static_cast<u32>(i) * size;
    spread |= values[i] ^ first;
    offsets[i] = offset;
  }
  return {static_cast<LaneMask>(~outside), gaps == 0, spread == 0};
}

Reach reach(const u64* offsets, LaneMask lanes, u32 base, u32* narrow) {
  u32 low = UINT32_MAX;
  u32 high = 0;
  ULPSCOPE_FOR_LANES(i) {
    const u32 offset = narrow[i] = base + static_cast<u32>(offsets[i]);
    const u32 taken = -static_cast<u32>((kLaneBits<u32>[i] & lanes) != 0);
    low = std::min(low, offset | ~taken);
    high = std::max(high, offset & taken);
  }
  return {low, high};
}

LaneMask replace(void* memory, const u32* values) {
  u32 old[kWarpSize];
  std::memcpy(old, memory, sizeof(old));
  std::memcpy(memory, values, sizeof(old));
  LaneMask lanes = 0;
  ULPSCOPE_FOR_LANES(i) lanes |= -static_cast<u32>(values[i] != old[i]) & kLaneBits<u32>[i];
  return lanes;
}

const LaneTools* tools_of_target() {
  static constexpr LaneTools kTools = {true_lanes,  equal_lanes, blend<u32>, blend<u64>,
                                       locate<u32>, locate<u64>, reach,      replace};
  return &kTools;
}

const LaneKernels* kernels_of_target() {
  static const LaneKernels kKernels = [] {
    KernelTable table;
    add_integer_kernels(table);
    add_float_kernels(table);
    return std::move(table.kernels);
  }();
  return &kKernels;
}

}  // namespace ulpscope::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope::ptx {

HWY_EXPORT(tools_of_target);
HWY_EXPORT(kernels_of_target);

const LaneTools& lane_tools() { return *HWY_DYNAMIC_DISPATCH(tools_of_target)(); }
const LaneKernels& lane_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels_of_target)(); }

}  // namespace ulpscope::ptx
#endif
