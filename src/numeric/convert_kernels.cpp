#include "numeric/convert_kernels.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>

#include "numeric/special_codes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/convert_kernels.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Rounds with integer arithmetic on the bits of `Source`, so that one loop serves every narrower format.
template <typename Source, typename Code>
size_t encode_as(const Source* values, size_t count, const FormatInfo& format, Rounding rounding, std::byte* codes) {
  using Bits = hwy::MakeSigned<Source>;
  constexpr int kFraction = std::numeric_limits<Source>::digits - 1;
  constexpr int kBias = std::numeric_limits<Source>::max_exponent - 1;
  const hn::ScalableTag<Source> ds;
  const hn::RebindToSigned<decltype(ds)> d;
  const hn::RebindToUnsigned<decltype(ds)> du;
  const hn::Rebind<Code, decltype(ds)> dc;
  const auto set = [d](auto value) HWY_ATTR { return hn::Set(d, static_cast<Bits>(value)); };

  const SpecialCodes special = special_codes(format, rounding);
  const auto one = set(1);
  const auto source_infinity = set((2 * Bits{kBias} + 1) << kFraction);
  const auto normal_field = set(format.min_exponent() + kBias);
  const auto normal_shift = set(kFraction - format.fraction_bits);
  const auto even = set(rounding.mode == RoundingMode::nearest_even ? 1 : 0);
  const auto nearest = set(rounding.mode == RoundingMode::toward_zero ? 0 : -1);
  const auto largest = set(format.max_code());
  const auto padding = set(format.padding_bits());

  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto bits = hn::BitCast(d, hn::LoadU(ds, values + i));
    const auto magnitude = hn::And(bits, set(std::numeric_limits<Bits>::max()));
    // Below the format's normal range, keep only the significand and shift it further. Inside the range, the rest of
    // the exponent rides along above it, and takes the carry of rounding.
    const auto field = hn::Min(hn::Max(hn::ShiftRight<kFraction>(magnitude), one), normal_field);
    const auto rebased = magnitude - hn::ShiftLeft<kFraction>(field - one);
    const auto shift = hn::Min(normal_shift + normal_field - field, set(kFraction + 2));
    // To nearest: add half of the last kept place. For ties to even, add one less unless that place is odd.
    const auto increment = hn::And(nearest, (one << (shift - one)) - hn::AndNot(rebased >> shift, even));
    auto code = hn::BitCast(d, hn::BitCast(du, rebased + increment) >> hn::BitCast(du, shift));

    const auto sign = hn::And(hn::BroadcastSignBit(bits), set(special.sign_bit));
    const auto beyond = hn::Or(code > largest, magnitude > source_infinity - one);
    code = hn::IfThenElse(code == hn::Zero(d), hn::And(sign, set(special.zero_sign)), hn::Or(sign, code));
    if (HWY_UNLIKELY(!hn::AllFalse(d, beyond))) {
      const auto too_large = hn::IfThenElse(magnitude == source_infinity, set(special.infinity), set(special.overflow));
      const auto nan = hn::Xor(set(special.nan), hn::And(sign, set(special.nan_sign)));
      code = hn::IfThenElse(magnitude > source_infinity, nan, hn::IfThenElse(beyond, hn::Or(sign, too_large), code));
    }

    HWY_ALIGN Code narrow[hn::MaxLanes(dc)];
    if constexpr (sizeof(Code) == 4) code = code << padding;
    if constexpr (sizeof(Code) == sizeof(Source)) {
      hn::Store(hn::BitCast(du, code), dc, narrow);
    } else {
      hn::Store(hn::TruncateTo(dc, hn::BitCast(du, code)), dc, narrow);
    }
    std::memcpy(codes + i * sizeof(Code), narrow, hn::Lanes(d) * sizeof(Code));
  }
  return i;
}

template <typename Source>
size_t encode_from(const Source* values, size_t count, Format format, Rounding rounding, std::byte* codes) {
  const FormatInfo& row = info(format);
  if (!is_float(format) || row.is_bare_exponent() || row.bits >= 8 * static_cast<int>(sizeof(Source))) return 0;
  if (row.bytes == 1) return encode_as<Source, uint8_t>(values, count, row, rounding, codes);
  if (row.bytes == 2) return encode_as<Source, uint16_t>(values, count, row, rounding, codes);
  return encode_as<Source, uint32_t>(values, count, row, rounding, codes);
}

#if HWY_TARGET <= HWY_AVX2
// Rounds f32 to f16 or bf16, to nearest even. Whole models go through these two conversions, so they have a loop of a
// few instructions. That loop would keep the payload of a NaN, so it stops before the first NaN. It also stops before
// infinities of opposite signs, which its test cannot tell from a NaN.
template <Format kFormat>
size_t encode_halves(const float* values, size_t count, std::byte* codes) {
  constexpr size_t kPrefetchDistance = 512;
  // A step fills one cache line with codes, so that each line is prefetched once.
  constexpr size_t kStep = 32;
  const hn::ScalableTag<float> d;
  constexpr size_t kVectors = kStep / hn::MaxLanes(d);
  const hn::RebindToUnsigned<decltype(d)> du;
  const hn::Repartition<uint16_t, decltype(d)> dc;
  const hn::Repartition<uint8_t, decltype(d)> db;
  const auto rounded = [&](auto x) HWY_ATTR {
    if constexpr (kFormat == Format::f16) {
      return hn::BitCast(hn::Half<decltype(dc)>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, decltype(d)>(), x));
    } else {
      const auto bits = hn::BitCast(du, x);
      return hn::BitCast(dc, bits + hn::Set(du, 0x7FFF) + hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1)));
    }
  };

  const size_t end = count - count % kStep;
  const size_t prefetch_end = end - std::min(end, kPrefetchDistance);
  size_t i = 0;
  for (; i < end; i += kStep) {
    // The processor's own prefetching stops at the end of each page.
    if (HWY_LIKELY(i < prefetch_end)) {
      hwy::Prefetch(values + i + kPrefetchDistance);
      hwy::Prefetch(values + i + kPrefetchDistance + kStep / 2);
      // On Zen 3, which has only AVX2, a prefetch of the codes makes a long array a tenth slower.
      if (HWY_TARGET <= HWY_AVX3) hwy::Prefetch(codes + (i + kPrefetchDistance) * sizeof(uint16_t));
    }
    hn::Vec<decltype(d)> vectors[kVectors];
    auto sum = vectors[0] = hn::LoadU(d, values + i);
#pragma GCC unroll 4
    for (size_t v = 1; v < kVectors; ++v) sum += vectors[v] = hn::LoadU(d, values + i + v * hn::Lanes(d));
    if (HWY_UNLIKELY(!hn::AllFalse(d, hn::IsNaN(sum)))) break;
#pragma GCC unroll 2
    for (size_t v = 0; v < kVectors; v += 2) {
      auto* place = reinterpret_cast<uint8_t*>(codes + (i + v * hn::Lanes(d)) * sizeof(uint16_t));
      if constexpr (kFormat == Format::f16) {
        const hn::Half<decltype(db)> half;
        hn::StoreU(hn::BitCast(half, rounded(vectors[v])), half, place);
        hn::StoreU(hn::BitCast(half, rounded(vectors[v + 1])), half, place + hn::Lanes(half));
      } else {
        hn::StoreU(hn::BitCast(db, hn::ConcatOdd(dc, rounded(vectors[v + 1]), rounded(vectors[v]))), db, place);
      }
    }
  }
  return i;
}

// Decodes f16, the format of most stored weights. Like encode_halves, it stops before the first NaN.
template <typename Target>
size_t decode_halves(const std::byte* codes, size_t count, Target* values) {
  const hn::ScalableTag<Target> d;
  const hn::Rebind<float, decltype(d)> df;
  const hn::Rebind<hwy::float16_t, decltype(d)> dh;
  const hn::Repartition<uint8_t, decltype(dh)> db;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto bytes = hn::LoadU(db, reinterpret_cast<const uint8_t*>(codes) + i * sizeof(uint16_t));
    const auto floats = hn::PromoteTo(df, hn::BitCast(dh, bytes));
    if (HWY_UNLIKELY(!hn::AllFalse(df, hn::IsNaN(floats)))) break;
    if constexpr (sizeof(Target) == 4) {
      hn::StoreU(floats, d, values + i);
    } else {
      hn::StoreU(hn::PromoteTo(d, floats), d, values + i);
    }
  }
  return i;
}
#else
template <typename Target>
size_t decode_halves(const std::byte* /*codes*/, size_t /*count*/, Target* /*values*/) {
  return 0;
}

template <Format>
size_t encode_halves(const float* /*values*/, size_t /*count*/, std::byte* /*codes*/) {
  return 0;
}
#endif

// Widens codes to f32, which holds every narrower format, and from there to `Target`.
template <typename Target, typename Code>
size_t decode_as(const std::byte* codes, size_t count, const FormatInfo& format, Target* values) {
  const hn::ScalableTag<Target> dt;
  const hn::Rebind<float, decltype(dt)> df;
  const hn::RebindToSigned<decltype(df)> d;
  const hn::Rebind<Code, decltype(dt)> dc;
  const auto set = [d](auto value) HWY_ATTR { return hn::Set(d, static_cast<int32_t>(value)); };

  const int bits = format.bits;
  const int fraction_bits = format.fraction_bits;
  const bool is_short_f32 = format.exponent_bits == 8;
  const int stored_bits = 8 * format.bytes;
  const auto kept_bits = set(~uint32_t{0} << (32 - bits));
  const auto magnitude_bits = set((uint64_t{1} << (bits - 1)) - 1);
  const auto rebias = set((127 - format.bias) << 23);
  const auto smallest = hn::Set(df, static_cast<float>(ulp(0, format.format)));
  const auto largest = set(format.max_code());
  const auto infinity = set(format.non_finite == NonFinite::ieee ? format.max_code() + 1 : 0);
  const auto unsigned_nan = set(format.non_finite == NonFinite::nan_negative_zero ? 0x80 : -1);
  const auto f32_nan = set(0x7FC00000);

  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    HWY_ALIGN Code narrow[hn::MaxLanes(dc)];
    std::memcpy(narrow, codes + i * sizeof(Code), hn::Lanes(d) * sizeof(Code));
    hn::Vec<decltype(d)> code;
    if constexpr (sizeof(Code) == 4) {
      code = hn::BitCast(d, hn::Load(dc, narrow));
    } else {
      code = hn::PromoteTo(d, hn::Load(dc, narrow));
    }

    hn::Vec<decltype(d)> word;
    if (is_short_f32) {
      word = hn::And(hn::ShiftLeftSame(code, 32 - stored_bits), kept_bits);
    } else {
      const auto magnitude = hn::And(code, magnitude_bits);
      word =
          hn::IfThenElse(magnitude < set(1 << fraction_bits), hn::BitCast(d, hn::ConvertTo(df, magnitude) * smallest),
                         hn::ShiftLeftSame(magnitude, 23 - fraction_bits) + rebias);
      word = hn::IfThenElse(magnitude > largest, hn::IfThenElse(magnitude == infinity, set(0x7F800000), f32_nan), word);
      word = hn::Or(word, hn::And(hn::ShiftLeftSame(code, 32 - bits), hn::SignBit(d)));
      word = hn::IfThenElse(code == unsigned_nan, f32_nan, word);
    }
    if constexpr (sizeof(Target) == 4) {
      hn::StoreU(hn::BitCast(df, word), dt, values + i);
    } else {
      hn::StoreU(hn::PromoteTo(dt, hn::BitCast(df, word)), dt, values + i);
    }
  }
  return i;
}

// f32 needs no unpacking.
size_t widen_f32(const std::byte* codes, size_t count, double* values) {
  const hn::ScalableTag<double> d;
  const hn::Rebind<float, decltype(d)> df;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    HWY_ALIGN float narrow[hn::MaxLanes(df)];
    std::memcpy(narrow, codes + i * sizeof(float), hn::Lanes(d) * sizeof(float));
    hn::StoreU(hn::PromoteTo(d, hn::Load(df, narrow)), d, values + i);
  }
  return i;
}

template <typename Target>
size_t decode_to(const std::byte* codes, size_t count, Format format, Target* values) {
  const FormatInfo& row = info(format);
  if (!is_float(format) || row.is_bare_exponent() || format == Format::f64) return 0;
  if (row.bytes == 1) return decode_as<Target, uint8_t>(codes, count, row, values);
  if (row.bytes == 4) return decode_as<Target, uint32_t>(codes, count, row, values);
  const size_t done = format == Format::f16 ? decode_halves(codes, count, values) : 0;
  return done + decode_as<Target, uint16_t>(codes + done * sizeof(uint16_t), count - done, row, values + done);
}

size_t encode_f64(const double* values, size_t count, Format format, Rounding rounding, std::byte* codes) {
  return encode_from(values, count, format, rounding, codes);
}
size_t encode_f32(const float* values, size_t count, Format format, Rounding rounding, std::byte* codes) {
  size_t done = 0;
  if (rounding.mode == RoundingMode::nearest_even && !rounding.saturate) {
    if (format == Format::f16) done = encode_halves<Format::f16>(values, count, codes);
    if (format == Format::bf16) done = encode_halves<Format::bf16>(values, count, codes);
  }
  return done + encode_from(values + done, count - done, format, rounding, codes + done * bytes_of(format));
}
size_t decode_f64(const std::byte* codes, size_t count, Format format, double* values) {
  return format == Format::f32 ? widen_f32(codes, count, values) : decode_to(codes, count, format, values);
}
size_t decode_f32(const std::byte* codes, size_t count, Format format, float* values) {
  return decode_to(codes, count, format, values);
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(encode_f64);
HWY_EXPORT(encode_f32);
HWY_EXPORT(decode_f64);
HWY_EXPORT(decode_f32);

size_t encode_vectors(const double* values, size_t count, Format format, Rounding rounding, std::byte* codes) {
  return HWY_DYNAMIC_DISPATCH(encode_f64)(values, count, format, rounding, codes);
}
size_t encode_vectors(const float* values, size_t count, Format format, Rounding rounding, std::byte* codes) {
  return HWY_DYNAMIC_DISPATCH(encode_f32)(values, count, format, rounding, codes);
}
size_t decode_vectors(const std::byte* codes, size_t count, Format format, double* values) {
  return HWY_DYNAMIC_DISPATCH(decode_f64)(codes, count, format, values);
}
size_t decode_vectors(const std::byte* codes, size_t count, Format format, float* values) {
  return HWY_DYNAMIC_DISPATCH(decode_f32)(codes, count, format, values);
}

}  // namespace ulpscope
#endif
