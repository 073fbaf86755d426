#include "ptx/syntax/types.h"

#include <algorithm>
#include <array>

namespace ulpscope::ptx {
namespace {

constexpr auto kTypes = [] {
  using enum TypeKind;
  using enum Format;
  return std::to_array<Type>({
      {"pred", predicate, 1, boolean},
      {"b8", bits, 8, u8},
      {"b16", bits, 16, u16},
      {"b32", bits, 32, u32},
      {"b64", bits, 64, u64},
      {"b128", bits, 128, u64},
      {"u4", unsigned_integer, 4, u4},
      {"u8", unsigned_integer, 8, u8},
      {"u16", unsigned_integer, 16, u16},
      {"u32", unsigned_integer, 32, u32},
      {"u64", unsigned_integer, 64, u64},
      {"u16x2", unsigned_integer, 32, u16, 2},
      {"s4", signed_integer, 4, i4},
      {"s8", signed_integer, 8, i8},
      {"s16", signed_integer, 16, i16},
      {"s32", signed_integer, 32, i32},
      {"s64", signed_integer, 64, i64},
      {"s16x2", signed_integer, 32, i16, 2},
      {"f16", floating, 16, f16},
      {"f16x2", floating, 32, f16, 2},
      {"bf16", floating, 16, bf16},
      {"bf16x2", floating, 32, bf16, 2},
      {"tf32", floating, 32, tf32},
      {"f32", floating, 32, f32},
      {"f32x2", floating, 64, f32, 2},
      {"f64", floating, 64, f64},
      {"e4m3", floating, 8, e4m3},
      {"e5m2", floating, 8, e5m2},
      {"e4m3x2", floating, 16, e4m3, 2},
      {"e5m2x2", floating, 16, e5m2, 2},
      {"e2m1x2", floating, 8, e2m1, 2},
      {"e2m3x2", floating, 16, e2m3, 2},
      {"e3m2x2", floating, 16, e3m2, 2},
      {"ue8m0x2", floating, 16, e8m0, 2},
  });
}();

// The names are in the order of Space.
constexpr auto kSpaceNames =
    std::to_array<std::string_view>({"generic", "global", "shared", "local", "const", "param", "reg"});

}  // namespace

const Type* find_type(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &Type::name);
  return found == kTypes.end() ? nullptr : found;
}

const Type& bits_type(int bits) { return *std::ranges::find(kTypes, bits, &Type::bits); }

std::optional<Space> find_space(std::string_view name) {
  if (name == "shared::cta" || name == "shared::cluster") return Space::shared;
  if (name == "param::entry" || name == "param::func") return Space::parameter;
  const auto* found = std::find(kSpaceNames.begin() + 1, kSpaceNames.end(), name);
  if (found == kSpaceNames.end()) return std::nullopt;
  return static_cast<Space>(found - kSpaceNames.begin());
}

std::string_view space_name(Space space) { return kSpaceNames[static_cast<size_t>(space)]; }

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

}  // namespace ulpscope::ptx
