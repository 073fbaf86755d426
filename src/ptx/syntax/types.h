#pragma once

// The types and state spaces of PTX.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "numeric/format.h"

namespace ulpscope::ptx {

enum class TypeKind : uint8_t { bits, unsigned_integer, signed_integer, floating, predicate };

struct Type {
  std::string_view name;
  TypeKind kind;
  // The bits are those of the whole value, which is a pair for a type such as f16x2.
  int bits;
  // The format is that of one element.
  Format format;
  int count = 1;

  int element_bits() const { return bits / count; }
  int bytes() const { return bits / 8; }
  bool is_signed() const { return kind == TypeKind::signed_integer; }
  bool is_float() const { return kind == TypeKind::floating; }
};

// Finds a type by its name without the dot. Returns null if there is no such type.
const Type* find_type(std::string_view name);
// Returns the untyped type of a width: b8, b16, b32 or b64, and pred for one bit.
const Type& bits_type(int bits);

enum class Space : uint8_t { generic, global, shared, local, constant, parameter, registers };

std::optional<Space> find_space(std::string_view name);
std::string_view space_name(Space space);

std::vector<std::string_view> split_at(std::string_view text, char separator);

constexpr uint64_t ones(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

constexpr int64_t sign_extended(uint64_t value, int bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

}  // namespace ulpscope::ptx
