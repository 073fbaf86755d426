#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ulpscope {

enum class Format : uint8_t {
  // clang-format off
  f64, f32, tf32, f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m1, e2m3, e3m2, e8m0,
  i64, i32, i16, i8, i4, i2, u64, u32, u16, u8, u4, u2, boolean,
  // clang-format on
};

enum class NumberKind : uint8_t { floating, signed_integer, unsigned_integer, boolean };

// Which codes of a floating-point format are not finite.
enum class NonFinite : uint8_t {
  ieee,               // The top exponent holds the infinities and NaNs.
  nan_all_ones,       // No infinity; the code with every exponent and fraction bit set is NaN.
  nan_negative_zero,  // No infinity and no -0; its code is the only NaN.
  none,
};

// A number format as data. One encoder and one decoder (rounding.h) serve every row.
struct FormatInfo {
  Format format;
  std::string_view name;
  std::string_view aliases;  // Separated by spaces. The first is the name in NumPy or ml_dtypes, where there is one.
  NumberKind kind;
  int bytes;  // This is per code. A narrower code sits in the low bits, except that tf32 is stored as an f32.
  int bits;
  int exponent_bits = 0;
  int fraction_bits = 0;
  int bias = 0;
  NonFinite non_finite = NonFinite::none;

  // e8m0 alone is a bare exponent: it has no sign, no zero and no subnormals.
  constexpr bool is_bare_exponent() const { return bits == exponent_bits; }
  // The exponent of the smallest normal number.
  constexpr int min_exponent() const { return is_bare_exponent() ? -bias : 1 - bias; }
  // The zero bits below a stored code.
  constexpr int padding_bits() const { return bytes > 1 ? 8 * bytes - bits : 0; }
  // The code, without sign or padding, of the largest finite floating-point value.
  constexpr uint64_t max_code() const {
    const uint64_t all_ones = (uint64_t{1} << (exponent_bits + fraction_bits)) - 1;
    if (non_finite == NonFinite::ieee) return all_ones - (uint64_t{1} << fraction_bits);
    return non_finite == NonFinite::nan_all_ones ? all_ones - 1 : all_ones;
  }
};

// The rows are in the order of Format.
inline constexpr auto kFormats = [] {
  using enum Format;
  constexpr auto kFloat = NumberKind::floating;
  constexpr auto kSigned = NumberKind::signed_integer;
  constexpr auto kUnsigned = NumberKind::unsigned_integer;
  return std::to_array<FormatInfo>({
      {f64, "f64", "float64 double fp64", kFloat, 8, 64, 11, 52, 1023, NonFinite::ieee},
      {f32, "f32", "float32 float single fp32", kFloat, 4, 32, 8, 23, 127, NonFinite::ieee},
      {tf32, "tf32", "tfloat32 xf32", kFloat, 4, 19, 8, 10, 127, NonFinite::ieee},
      {f16, "f16", "float16 half fp16", kFloat, 2, 16, 5, 10, 15, NonFinite::ieee},
      {bf16, "bf16", "bfloat16", kFloat, 2, 16, 8, 7, 127, NonFinite::ieee},
      {e4m3, "e4m3", "float8_e4m3fn e4m3fn", kFloat, 1, 8, 4, 3, 7, NonFinite::nan_all_ones},
      {e5m2, "e5m2", "float8_e5m2", kFloat, 1, 8, 5, 2, 15, NonFinite::ieee},
      {e4m3fnuz, "e4m3fnuz", "float8_e4m3fnuz", kFloat, 1, 8, 4, 3, 8, NonFinite::nan_negative_zero},
      {e5m2fnuz, "e5m2fnuz", "float8_e5m2fnuz", kFloat, 1, 8, 5, 2, 16, NonFinite::nan_negative_zero},
      {e2m1, "e2m1", "float4_e2m1fn e2m1fn", kFloat, 1, 4, 2, 1, 1},
      {e2m3, "e2m3", "float6_e2m3fn e2m3fn", kFloat, 1, 6, 2, 3, 1},
      {e3m2, "e3m2", "float6_e3m2fn e3m2fn", kFloat, 1, 6, 3, 2, 3},
      {e8m0, "e8m0", "float8_e8m0fnu e8m0fnu ue8m0", kFloat, 1, 8, 8, 0, 127, NonFinite::nan_all_ones},
      {i64, "i64", "int64 long", kSigned, 8, 64},
      {i32, "i32", "int32", kSigned, 4, 32},
      {i16, "i16", "int16 short", kSigned, 2, 16},
      {i8, "i8", "int8", kSigned, 1, 8},
      {i4, "i4", "int4", kSigned, 1, 4},
      {i2, "i2", "int2", kSigned, 1, 2},
      {u64, "u64", "uint64", kUnsigned, 8, 64},
      {u32, "u32", "uint32", kUnsigned, 4, 32},
      {u16, "u16", "uint16", kUnsigned, 2, 16},
      {u8, "u8", "uint8", kUnsigned, 1, 8},
      {u4, "u4", "uint4", kUnsigned, 1, 4},
      {u2, "u2", "uint2", kUnsigned, 1, 2},
      {boolean, "bool", "bool_", NumberKind::boolean, 1, 1},
  });
}();

constexpr const FormatInfo& info(Format format) { return kFormats[static_cast<size_t>(format)]; }
constexpr std::string_view name_of(Format format) { return info(format).name; }
constexpr int bytes_of(Format format) { return info(format).bytes; }
constexpr bool is_float(Format format) { return info(format).kind == NumberKind::floating; }

// Takes a name or an alias in any case, with or without a prefix such as "torch." or "np.".
std::optional<Format> find_format(std::string_view name);
// Like find_format, but an unknown name throws with the list of known ones.
Format parse_format(std::string_view name);

}  // namespace ulpscope
