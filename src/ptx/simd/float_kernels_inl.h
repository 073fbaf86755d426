// The kernels on floating-point numbers. Compiled once for each SIMD target, as part of lane_kernels.cpp.
#if defined(ULPSCOPE_PTX_SIMD_FLOAT_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_PTX_SIMD_FLOAT_KERNELS_INL_H
#undef ULPSCOPE_PTX_SIMD_FLOAT_KERNELS_INL_H
#else
#define ULPSCOPE_PTX_SIMD_FLOAT_KERNELS_INL_H
#endif

#include <cmath>

#include "ptx/simd/binary_power.h"
#include "ptx/simd/kernel_table.h"
#include "ptx/simd/narrow_floats_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::ptx::HWY_NAMESPACE {

template <bool kFlushes>
HWY_INLINE float in(float x) {
  return kFlushes && (bits(x) & kInfinityBits) == 0 ? number(bits(x) & kSign) : x;
}

// Returns the bits of a result. A GPU gives the same bits for every NaN.
template <bool kFlushes = false>
HWY_INLINE u32 out(float x) {
  return std::isnan(x) ? ~kSign : bits(in<kFlushes>(x));
}

// A result that may have been rounded up from a subnormal needs `doubled`, which is twice the result as computed from
// doubled operands, to tell whether it is flushed. See is_tiny in instructions/floats.cpp.
template <bool kFlushes>
HWY_INLINE u32 out(float x, float doubled) {
  return out(kFlushes && std::abs(doubled) < 0x1p-125F ? number(bits(x) & kSign) : x);
}

template <bool kFlushes>
HWY_INLINE u32 product(float a, float b) {
  return out<kFlushes>(a * b, (a + a) * b);
}
template <bool kFlushes>
HWY_INLINE u32 fused(float a, float b, float c) {
  return out<kFlushes>(std::fma(a, b, c), std::fma(a + a, b, c + c));
}
template <bool kFlushes>
HWY_INLINE u32 quotient(float a, float b) {
  return out<kFlushes>(a / b, (a + a) / b);
}

// -0 is less than +0, and a NaN loses.
HWY_INLINE float lesser(float a, float b) {
  return a == b ? number(bits(a) | bits(b)) : ((a < b) | std::isnan(b)) ? a : b;
}
HWY_INLINE float greater(float a, float b) {
  return a == b ? number(bits(a) & bits(b)) : ((a > b) | std::isnan(b)) ? a : b;
}

// Rounds a sum to odd as add_to_odd in numeric/exact_sum.h does, but to f32.
HWY_INLINE float sum_to_odd(double x, double y) {
  const double sum = x + y;
  const double from_y = sum - x;
  const auto near = static_cast<float>(sum);
  const double lost = (sum - near) + ((x - (sum - from_y)) + (y - from_y));
  const u32 is_away = static_cast<u32>((std::bit_cast<u64>(lost) ^ std::bit_cast<u64>(sum)) >> 63);
  return std::abs(lost) > 0 ? number((bits(near) - is_away) | 1) : near;
}

// `function` takes and returns f32, and must leave only one rounding to do.
template <Format kFormat, bool kIsPair, typename Function, typename... Codes>
HWY_INLINE u32 on_halves(Function function, Codes... codes) {
  using Half = Narrow<kFormat>;
  const u32 low = Half::code(function(Half::value(codes)...));
  return kIsPair ? low | Half::code(function(Half::value(codes >> 16)...)) << 16 : low;
}

template <Format kFormat, bool kIsPair>
void add_half_kernels(KernelTable& table, const char* type) {
  // Rounding a sum to f32 first is harmless, since 24 >= 2 * 11 + 2.
  static constexpr auto kAdd = [](float a, float b) { return a + b; };
  static constexpr auto kSubtract = [](float a, float b) { return a - b; };
  static constexpr auto kMultiply = [](float a, float b) {
    return kFormat == Format::f16 ? a * b : sum_to_odd(double{a} * b, -0.0);
  };
  static constexpr auto kFuse = [](float a, float b, float c) { return sum_to_odd(double{a} * b, c); };
  table.types = {type};
  table.add("add.T add.rn.T", each([](u32 a, u32 b) { return on_halves<kFormat, kIsPair>(kAdd, a, b); }));
  table.add("sub.T sub.rn.T", each([](u32 a, u32 b) { return on_halves<kFormat, kIsPair>(kSubtract, a, b); }));
  table.add("mul.T mul.rn.T", each([](u32 a, u32 b) { return on_halves<kFormat, kIsPair>(kMultiply, a, b); }));
  table.add("fma.rn.T", each([](u32 a, u32 b, u32 c) { return on_halves<kFormat, kIsPair>(kFuse, a, b, c); }));
  table.add("min.T", each([](u32 a, u32 b) { return on_halves<kFormat, kIsPair>(lesser, a, b); }));
  table.add("max.T", each([](u32 a, u32 b) { return on_halves<kFormat, kIsPair>(greater, a, b); }));
}

template <Format kFormat>
void add_fp8_kernels(KernelTable& table, const char* type) {
  using Byte = Narrow<kFormat>;
  using Half = Narrow<Format::f16>;
  table.types = {type};
  table.add("cvt.rn.satfinite.T.f32", each([](float a, float b) { return Byte::pair(a, b); }));
  table.add("cvt.rn.satfinite.T.f16x2", each([](u32 a) { return Byte::pair(Half::value(a >> 16), Half::value(a)); }));
  table.add("cvt.rn.f16x2.T", each([](u32 a) { return Half::pair(Byte::value(a >> 8), Byte::value(a)); }));
}

template <bool kFtz>
void add_single_kernels(KernelTable& table) {
  using f32 = float;
  table.types = {kFtz ? "ftz.f32" : "f32"};
  table.add("add.T add.rn.T", each([](f32 a, f32 b) { return out<kFtz>(in<kFtz>(a) + in<kFtz>(b)); }));
  table.add("sub.T sub.rn.T", each([](f32 a, f32 b) { return out<kFtz>(in<kFtz>(a) - in<kFtz>(b)); }));
  table.add("mul.T mul.rn.T", each([](f32 a, f32 b) { return product<kFtz>(in<kFtz>(a), in<kFtz>(b)); }));
  table.add("fma.rn.T", each([](f32 a, f32 b, f32 c) { return fused<kFtz>(in<kFtz>(a), in<kFtz>(b), in<kFtz>(c)); }));
  table.add("div.rn.T div.full.T", each([](f32 a, f32 b) { return quotient<kFtz>(in<kFtz>(a), in<kFtz>(b)); }));
  table.add("rcp.rn.T rcp.approx.T", each([](f32 a) { return quotient<kFtz>(1, in<kFtz>(a)); }));
  table.add("sqrt.rn.T sqrt.approx.T", each([](f32 a) { return out<kFtz>(std::sqrt(in<kFtz>(a))); }));
  table.add("rsqrt.approx.T", each([](f32 a) { return out<kFtz>(1 / std::sqrt(double{in<kFtz>(a)})); }));
  table.add("ex2.approx.T", each([](f32 a) { return out<kFtz>(power_of_two(in<kFtz>(a))); }));
  table.add("div.approx.T", each([](f32 a, f32 b) {
              return std::abs(b) > 0x1p126F ? out(in<kFtz>(a) * number(bits(b) & kSign))
                                            : quotient<kFtz>(in<kFtz>(a), in<kFtz>(b));
            }));
  table.add("neg.T", each([](f32 a) { return out<kFtz>(-a); }));
  table.add("abs.T", each([](f32 a) { return out<kFtz>(std::abs(a)); }));
  table.add("min.T", each([](f32 a, f32 b) { return out(lesser(in<kFtz>(a), in<kFtz>(b))); }));
  table.add("max.T", each([](f32 a, f32 b) { return out(greater(in<kFtz>(a), in<kFtz>(b))); }));
  table.add("setp.eq.T", each([](f32 a, f32 b) { return in<kFtz>(a) == in<kFtz>(b); }));
  table.add("setp.lt.T", each([](f32 a, f32 b) { return in<kFtz>(a) < in<kFtz>(b); }));
  table.add("setp.le.T", each([](f32 a, f32 b) { return in<kFtz>(a) <= in<kFtz>(b); }));
  table.add("setp.gt.T", each([](f32 a, f32 b) { return in<kFtz>(a) > in<kFtz>(b); }));
  table.add("setp.ge.T", each([](f32 a, f32 b) { return in<kFtz>(a) >= in<kFtz>(b); }));
  table.add("setp.neu.T", each([](f32 a, f32 b) { return in<kFtz>(a) != in<kFtz>(b); }));
  table.add("setp.ltu.T", each([](f32 a, f32 b) { return !(in<kFtz>(a) >= in<kFtz>(b)); }));
  table.add("setp.leu.T", each([](f32 a, f32 b) { return !(in<kFtz>(a) > in<kFtz>(b)); }));
  table.add("setp.gtu.T", each([](f32 a, f32 b) { return !(in<kFtz>(a) <= in<kFtz>(b)); }));
  table.add("setp.geu.T", each([](f32 a, f32 b) { return !(in<kFtz>(a) < in<kFtz>(b)); }));
}

HWY_INLINE s32 whole_part(float x) {
  const auto cut = static_cast<s32>(std::abs(x) < 0x1p31F ? x : 0);
  return x >= 0x1p31F ? INT32_MAX : x <= -0x1p31F ? INT32_MIN : cut;
}

// A subnormal becomes zero in these with or without .ftz.
inline void add_whole_number_kernels(KernelTable& table) {
  table.add("cvt.rzi.s32.f32 cvt.rzi.ftz.s32.f32", each([](float a) { return whole_part(a); }));
  table.add("cvt.rni.s32.f32 cvt.rni.ftz.s32.f32", each([](float a) { return whole_part(std::rint(a)); }));
  table.add("cvt.rni.f32.f32 cvt.rni.ftz.f32.f32", each([](float a) { return out(std::rint(a)); }));
  table.add("cvt.rzi.f32.f32 cvt.rzi.ftz.f32.f32", each([](float a) { return out(std::trunc(a)); }));
}

// nvcc builds expf() from these two instructions and ex2.
inline void add_exponential_kernels(KernelTable& table) {
  table.add("cvt.sat.f32.f32", each([](float a) { return a > 0 ? (a < 1 ? a : 1) : 0; }));
  table.add("fma.rm.f32", each([](float a, float b, float c) {
              const double product = double{a} * b;
              const double sum = product + c;
              const double from_c = sum - product;
              const auto near = static_cast<float>(sum);
              const double lost = (sum - near) + ((product - (sum - from_c)) + (c - from_c));
              const u32 below = (bits(near) & kSign) != 0 ? bits(near) + 1 : bits(near) - 1;
              // Rounded down, an exact zero is negative unless both terms are +0.
              const auto zero = static_cast<float>(-(-product - c));
              return lost < 0 ? below : out(sum == 0 ? zero : near);
            }));
}

inline void add_float_kernels(KernelTable& table) {
  constexpr Format kF16 = Format::f16;
  constexpr Format kBf16 = Format::bf16;
  add_single_kernels<false>(table);
  add_single_kernels<true>(table);
  add_exponential_kernels(table);
  add_whole_number_kernels(table);
  table.add("copysign.f32", each([](u32 a, u32 b) { return (a & kSign) | (b & ~kSign); }));
  add_half_kernels<kF16, false>(table, "f16");
  add_half_kernels<kF16, true>(table, "f16x2");
  add_half_kernels<kBf16, false>(table, "bf16");
  add_half_kernels<kBf16, true>(table, "bf16x2");
  add_fp8_kernels<Format::e4m3>(table, "e4m3x2");
  add_fp8_kernels<Format::e5m2>(table, "e5m2x2");
  table.add("cvt.f32.f16", each([](u32 a) { return out(Narrow<kF16>::value(a)); }));
  table.add("cvt.f32.bf16", each([](u32 a) { return a << 16; }));
  table.add("cvt.rn.f16.f32", each([](float a) { return Narrow<kF16>::code(a); }));
  table.add("cvt.rn.bf16.f32", each([](float a) { return Narrow<kBf16>::code(a); }));
  table.add("cvt.rn.f16x2.f32", each([](float a, float b) { return Narrow<kF16>::pair(a, b); }));
  table.add("cvt.rn.bf16x2.f32", each([](float a, float b) { return Narrow<kBf16>::pair(a, b); }));
  table.add("cvt.rn.f32.s32", each([](s32 a) -> float { return a; }));
  table.add("cvt.rn.f32.u32", each([](u32 a) -> float { return a; }));
  table.add("cvt.rn.f32.s16", each([](s16 a) -> float { return a; }));
  table.add("cvt.rn.f32.u16", each([](u16 a) -> float { return a; }));
}

}  // namespace ulpscope::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
