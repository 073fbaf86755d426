// The FragmentTools. Compiled once for each SIMD target, as part of lane_kernels.cpp.
#if defined(ULPSCOPE_PTX_SIMD_FRAGMENT_TOOLS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_PTX_SIMD_FRAGMENT_TOOLS_INL_H
#undef ULPSCOPE_PTX_SIMD_FRAGMENT_TOOLS_INL_H
#else
#define ULPSCOPE_PTX_SIMD_FRAGMENT_TOOLS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "ptx/simd/fragment_tools.h"
#include "ptx/simd/narrow_floats_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::ptx::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A register has 8 rows of a matrix.
constexpr size_t kRegisterRows = 8;
using RowTag = hn::CappedTag<u32, kRegisterRows>;

template <Format kFormat>
constexpr int kElementBits = kFormat == Format::tf32 ? 32 : info(kFormat).bits;

// The value is taken from the low bits of `code`.
template <Format kFormat>
HWY_INLINE float element_value(u32 code) {
  constexpr int kUnused = 32 - kElementBits<kFormat>;
  if constexpr (kUnused == 0) {
    return number(code & ~0U << (kFormat == Format::tf32 ? info(kFormat).padding_bits() : 0));
  } else if constexpr (kFormat == Format::i8 || kFormat == Format::i4) {
    return static_cast<float>(static_cast<s32>(code << kUnused) >> kUnused);
  } else if constexpr (kFormat == Format::u8 || kFormat == Format::u4) {
    return static_cast<float>(static_cast<s32>(code << kUnused >> kUnused));
  } else {
    return Narrow<kFormat>::value(code);
  }
}

template <Format kFormat>
void unpack_register(const u32* codes, float* values, RegisterPlace place) {
  const RowTag d;
  HWY_ALIGN u32 quarters[4][kRegisterRows];
  for (size_t g = 0; g < kRegisterRows; g += hn::Lanes(d)) {
    hn::Vec<RowTag> t0, t1, t2, t3;
    hn::LoadInterleaved4(d, codes + 4 * g, t0, t1, t2, t3);
    hn::StoreU(t0, d, quarters[0] + g);
    hn::StoreU(t1, d, quarters[1] + g);
    hn::StoreU(t2, d, quarters[2] + g);
    hn::StoreU(t3, d, quarters[3] + g);
  }
  for (int element = 0; element < 32 / kElementBits<kFormat>; ++element) {
    for (int t = 0; t < 4; ++t) {
      float* const column = values + t * place.lane_stride + element * place.element_stride;
      for (size_t g = 0; g < kRegisterRows; ++g)
        column[g] = element_value<kFormat>(quarters[t][g] >> element * kElementBits<kFormat>);
    }
  }
}

template <bool kHalves>
void pack_register(const float* values, u32* codes, RegisterPlace place) {
  const RowTag d;
  HWY_ALIGN u32 quarters[4][kRegisterRows];
  for (int t = 0; t < 4; ++t) {
    const float* const column = values + t * place.lane_stride;
    const float* const next = column + place.element_stride;
    for (size_t g = 0; g < kRegisterRows; ++g)
      quarters[t][g] = kHalves ? Narrow<Format::f16>::pair(next[g], column[g]) : bits(column[g]);
  }
  for (size_t g = 0; g < kRegisterRows; g += hn::Lanes(d)) {
    hn::StoreInterleaved4(hn::LoadU(d, quarters[0] + g), hn::LoadU(d, quarters[1] + g), hn::LoadU(d, quarters[2] + g),
                          hn::LoadU(d, quarters[3] + g), d, codes + 4 * g);
  }
}

inline FragmentTools fragment_tools_of_target(Format format) {
  switch (format) {
    case Format::f32:
    case Format::i32: return {unpack_register<Format::f32>, pack_register<false>};
    case Format::f16: return {unpack_register<Format::f16>, pack_register<true>};
    case Format::bf16: return {unpack_register<Format::bf16>};
    case Format::tf32: return {unpack_register<Format::tf32>};
    case Format::e4m3: return {unpack_register<Format::e4m3>};
    case Format::e5m2: return {unpack_register<Format::e5m2>};
    case Format::i8: return {unpack_register<Format::i8>};
    case Format::u8: return {unpack_register<Format::u8>};
    case Format::i4: return {unpack_register<Format::i4>};
    case Format::u4: return {unpack_register<Format::u4>};
    default: return {};
  }
}

inline void multiply_integers_on_target(const IntegerTile& tile) {
  const hn::Rebind<float, RowTag> d;
  const hn::RebindToSigned<RowTag> whole;
  const auto [a, b, sums, m, n, depth, saturates] = tile;
  for (int column = 0; column < n; ++column) {
    for (int row = 0; row < m; row += hn::Lanes(d)) {
      // Exact: 32 products of bytes stay below 2^24.
      auto dots = hn::Zero(d);
      for (int k = 0; k < depth; ++k)
        dots = hn::MulAdd(hn::LoadU(d, a + k * m + row), hn::Set(d, b[k * n + column]), dots);
      const auto dot = hn::ConvertTo(whole, dots);
      auto c = hn::BitCast(whole, hn::LoadU(d, sums + column * m + row));
      if (saturates) {
        c = hn::Min(c, hn::Sub(hn::Set(whole, INT32_MAX), hn::Max(dot, hn::Zero(whole))));
        c = hn::Max(c, hn::Sub(hn::Set(whole, INT32_MIN), hn::Min(dot, hn::Zero(whole))));
      }
      hn::StoreU(hn::BitCast(d, hn::Add(c, dot)), d, sums + column * m + row);
    }
  }
}

}  // namespace ulpscope::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
