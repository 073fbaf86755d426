// Conversions without branches. Compiled once for each SIMD target, as part of lane_kernels.cpp.
#if defined(ULPSCOPE_PTX_SIMD_NARROW_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_PTX_SIMD_NARROW_FLOATS_INL_H
#undef ULPSCOPE_PTX_SIMD_NARROW_FLOATS_INL_H
#else
#define ULPSCOPE_PTX_SIMD_NARROW_FLOATS_INL_H
#endif

#include "numeric/format.h"
#include "ptx/simd/lane_loop_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::ptx::HWY_NAMESPACE {

constexpr u32 kSign = 0x80000000;
constexpr u32 kInfinityBits = 0x7F800000;

HWY_INLINE u32 bits(float x) { return std::bit_cast<u32>(x); }
HWY_INLINE float number(u32 x) { return std::bit_cast<float>(x); }

// The codes of a format of 16 or 8 bits, to and from f32.
template <Format kFormat>
struct Narrow {
  static constexpr FormatInfo kInfo = info(kFormat);
  static constexpr int kShift = 23 - kInfo.fraction_bits;
  static constexpr u32 kMagnitude = (1U << (kInfo.bits - 1)) - 1;
  static constexpr u32 kRebias = (127 - kInfo.bias) << 23;
  static constexpr u32 kLargest = kInfo.max_code();

  // Takes the low bits of `code`.
  HWY_INLINE static float value(u32 code) {
    if constexpr (kRebias == 0) return number(code << kShift);
    const u32 magnitude = code & kMagnitude;
    // No subnormal f32 comes up here, since those are slow to compute with.
    const u32 subnormal =
        bits(static_cast<float>(static_cast<s32>(magnitude)) * number(kRebias - ((kInfo.fraction_bits - 1) << 23)));
    const u32 finite = magnitude < 1U << kInfo.fraction_bits ? subnormal : (magnitude << kShift) + kRebias;
    return number((magnitude > kLargest ? magnitude << kShift | kInfinityBits : finite) |
                  (code << (32 - kInfo.bits) & kSign));
  }

  // Rounds to nearest, with ties to even. The formats of 8 bits saturate, as their only conversions do.
  HWY_INLINE static u32 code(float x) {
    constexpr u32 kLeastNormal = kRebias + (1 << 23);
    constexpr u32 kLimit = kInfo.bits == 8 ? kLargest : kLargest + 1;
    // The ulp of this number is the spacing of the format's subnormals, so adding it rounds to one of them.
    constexpr u32 kAligner = kLeastNormal + (kShift << 23);
    const u32 magnitude = bits(x) & ~kSign;
    const u32 subnormal = bits(number(magnitude) + number(kAligner)) - kAligner;
    const u32 normal = (magnitude - kRebias + (1 << (kShift - 1)) - 1 + (magnitude >> kShift & 1)) >> kShift;
    const u32 rounded = magnitude < kLeastNormal ? subnormal : normal < kLimit ? normal : kLimit;
    return magnitude > kInfinityBits ? kMagnitude : rounded | (bits(x) & kSign) >> (32 - kInfo.bits);
  }

  HWY_INLINE static u32 pair(float high, float low) { return code(high) << kInfo.bits | code(low); }
};

}  // namespace ulpscope::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
