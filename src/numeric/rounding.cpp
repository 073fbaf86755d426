#include "numeric/rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "numeric/special_codes.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

constexpr uint64_t low_bits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

// The exponent must be that of a normal f64 number.
double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

// Returns floor(log2 |value|) for a normal number, and -1023 for anything smaller.
int exponent_of(double value) { return static_cast<int>((std::bit_cast<uint64_t>(value) >> 52) & 0x7FF) - 1023; }

double round_to_integer(double value, RoundingMode mode) {
  if (mode == RoundingMode::nearest_even) return std::rint(value);
  return mode == RoundingMode::nearest_away ? std::round(value) : std::trunc(value);
}

// The code of a finite magnitude, on a grid whose exponents go up without limit.
uint64_t unbounded_code(double magnitude, const FormatInfo& format, RoundingMode mode) {
  const int exponent = std::max(exponent_of(magnitude), format.min_exponent());
  const double in_ulps = magnitude * power_of_two(format.fraction_bits - exponent);
  const auto significand = static_cast<uint64_t>(round_to_integer(in_ulps, mode));
  // Adding the significand's leading bit to the exponent field covers subnormals and a carry alike.
  const uint64_t code = (static_cast<uint64_t>(exponent - format.min_exponent()) << format.fraction_bits) + significand;
  return format.is_bare_exponent() ? std::max<uint64_t>(code, 1) - 1 : code;
}

uint64_t encode_float(double value, const FormatInfo& format, Rounding rounding) {
  const SpecialCodes special = special_codes(format, rounding);
  const uint64_t sign = std::signbit(value) ? special.sign_bit : 0;
  if (std::isnan(value) || (format.is_bare_exponent() && value <= 0)) return special.nan ^ (sign & special.nan_sign);
  if (std::isinf(value)) return sign | special.infinity;
  const uint64_t code = unbounded_code(std::abs(value), format, rounding.mode);
  if (code > format.max_code()) return sign | special.overflow;
  return code == 0 ? sign & special.zero_sign : sign | code;
}

uint64_t encode_integer(double value, const FormatInfo& format, RoundingMode mode) {
  if (std::isnan(value)) return 0;
  const bool is_signed = format.kind == NumberKind::signed_integer;
  const int value_bits = format.bits - (is_signed ? 1 : 0);
  const double whole = round_to_integer(value, mode);
  if (whole >= power_of_two(value_bits)) return low_bits(value_bits);
  if (whole >= 0) return static_cast<uint64_t>(whole);
  if (!is_signed) return 0;
  return static_cast<uint64_t>(static_cast<int64_t>(std::max(whole, -power_of_two(value_bits)))) &
         low_bits(format.bits);
}

double decode_float(uint64_t code, const FormatInfo& format) {
  const int magnitude_bits = format.exponent_bits + format.fraction_bits;
  const uint64_t magnitude = code & low_bits(magnitude_bits);
  const double sign = !format.is_bare_exponent() && ((code >> magnitude_bits) & 1) != 0 ? -1.0 : 1.0;
  if (format.non_finite == NonFinite::nan_negative_zero && magnitude == 0 && sign < 0) return kNan;
  if (magnitude > format.max_code()) {
    const bool infinite = format.non_finite == NonFinite::ieee && magnitude == format.max_code() + 1;
    return std::copysign(infinite ? kInfinity : kNan, sign);
  }
  const int field = static_cast<int>(magnitude >> format.fraction_bits);
  const bool normal = field > 0 || format.is_bare_exponent();
  const uint64_t significand =
      (magnitude & low_bits(format.fraction_bits)) + (uint64_t{normal} << format.fraction_bits);
  const int exponent = std::max(field - format.bias, format.min_exponent());
  return sign * static_cast<double>(significand) * power_of_two(exponent - format.fraction_bits);
}

}  // namespace

uint64_t encode(double value, Format format, Rounding rounding) {
  if (format == Format::f64) {
    const bool clamp = rounding.saturate && std::isinf(value);
    return std::bit_cast<uint64_t>(clamp ? std::copysign(max_finite(format), value) : value);
  }
  if (format == Format::boolean) return value != 0 ? 1 : 0;
  if (!is_float(format)) return encode_integer(value, info(format), rounding.mode);
  return encode_float(value, info(format), rounding) << info(format).padding_bits();
}

double decode(uint64_t code, Format format) {
  if (format == Format::f64) return std::bit_cast<double>(code);
  if (format == Format::u64) return static_cast<double>(code);
  if (!is_float(format)) return static_cast<double>(decode_integer(code, format));
  return decode_float(code >> info(format).padding_bits(), info(format));
}

int64_t decode_integer(uint64_t code, Format format) {
  if (format == Format::boolean) return (code & 0xFF) != 0 ? 1 : 0;
  const int unused = 64 - info(format).bits;
  if (info(format).kind == NumberKind::signed_integer) return static_cast<int64_t>(code << unused) >> unused;
  return static_cast<int64_t>(code << unused >> unused);
}

double ulp(double value, Format format) {
  if (!is_float(format)) return 1;
  if (!std::isfinite(value)) return std::abs(value);
  return power_of_two(std::max(exponent_of(value), info(format).min_exponent())) *
         power_of_two(-info(format).fraction_bits);
}

double max_finite(Format format) {
  if (!is_float(format)) return round_to(kInfinity, format);
  return decode(info(format).max_code() << info(format).padding_bits(), format);
}

double min_normal(Format format) { return is_float(format) ? power_of_two(info(format).min_exponent()) : 1; }

}  // namespace ulpscope
