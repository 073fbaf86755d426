#include "wgsl/types.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace ulpscope::wgsl {
namespace {

// A bool takes four bytes of workgroup memory.
Type scalar_type(std::string_view name) {
  const Format format = find_format(name == "bool" ? "u32" : name).value_or(Format::u32);
  const size_t size = bytes_of(format);
  return {.format = format, .is_bool = name == "bool", .size = size, .alignment = size};
}

Type sequence_of(Type element, std::optional<int64_t> length) {
  const size_t stride = aligned_up(element.size, element.alignment);
  return {.kind = Type::Kind::sequence,
          .has_atomics = element.has_atomics,
          .size = stride * length.value_or(1),
          .alignment = element.alignment,
          .specified_alignment = element.specified_alignment,
          .disputed_layout = element.disputed_layout,
          .parts = {element},
          .stride = stride,
          .length = length};
}

Type vector_of(const Type& scalar, int length) {
  Type vector = sequence_of(scalar, length);
  vector.alignment = scalar.size * (length == 2 ? 2 : 4);
  return vector;
}

void close_template(Cursor& cursor) {
  cursor.take_if(",");
  cursor.take_if(">");
}

std::optional<int64_t> whole_literal(std::string_view text) {
  if (text.ends_with('u') || text.ends_with('i')) text.remove_suffix(1);
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), value, is_hex ? 16 : 10);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

// Operands stay within 32 bits, as every size does, so nothing overflows.
std::optional<int64_t> apply(char operation, std::optional<int64_t> a, std::optional<int64_t> b) {
  if (!a || !b || std::max(std::abs(*a), std::abs(*b)) > INT32_MAX) return std::nullopt;
  switch (operation) {
    case '+': return *a + *b;
    case '-': return *a - *b;
    case '*': return *a * *b;
    case '/': return *b == 0 ? std::nullopt : std::optional(*a / *b);
    case '%': return *b == 0 ? std::nullopt : std::optional(*a % *b);
    case '<': return *a << (*b & 31);
    default: return *a >> (*b & 31);
  }
}

}  // namespace

std::string Type::length_text() const {
  return length ? fmt::format("{}u", *length) : fmt::format("u32({})", length_expression);
}

Type Resolver::type(Tokens tokens) const {
  Cursor cursor(tokens);
  return take_type(cursor);
}

Type Resolver::take_type(Cursor& cursor) const {
  const std::string_view name = cursor.take().text;
  if (const Declaration* named = shader_.find(name)) {
    return named->keyword == "struct" ? structure(*named) : type(named->value);
  }
  if (name == "array") return take_array(cursor);
  if (name.starts_with("vec") || name.starts_with("mat")) return take_vector_or_matrix(name, cursor);
  if (name == "atomic") {
    cursor.take();
    Type atomic = take_type(cursor);
    close_template(cursor);
    atomic.has_atomics = true;
    return atomic;
  }
  if (!name.starts_with("texture") && !name.starts_with("sampler") && !cursor.peek().is("<")) return scalar_type(name);
  Type handle{.kind = Type::Kind::handle, .words = {name}};
  for (const Token& token : cursor.rest()) {
    if (token.is_name()) handle.words.push_back(token.text);
  }
  return handle;
}

Type Resolver::take_array(Cursor& cursor) const {
  cursor.take();
  Type element = take_type(cursor);
  const Tokens length = cursor.take_if(",") ? cursor.take_until(",>") : Tokens();
  close_template(cursor);
  Type array = sequence_of(std::move(element), integer(length));
  array.is_runtime_sized = length.empty();
  if (!length.empty()) array.length_expression = text_of(length);
  return array;
}

// Reads a type such as vec3<f32> or vec3f, or mat4x3<f16> or mat4x3h, which has four columns.
Type Resolver::take_vector_or_matrix(std::string_view name, Cursor& cursor) const {
  const char suffix = name.back();
  Type scalar = scalar_type(suffix == 'h' ? "f16" : std::string{suffix, '3', '2'});
  if (cursor.take_if("<")) {
    scalar = take_type(cursor);
    close_template(cursor);
  }
  if (name.starts_with("vec")) return vector_of(scalar, name.at(3) - '0');
  return sequence_of(vector_of(scalar, name.at(5) - '0'), name.at(3) - '0');
}

Type Resolver::structure(const Declaration& declaration) const {
  Type whole{.kind = Type::Kind::structure};
  size_t padded_to = 1;
  std::string remedy;
  for (const Declaration& member : declaration.members) {
    const auto stated = [&](std::string_view attribute, size_t natural) -> size_t {
      const auto found = member.attributes.find(attribute);
      return found == member.attributes.end() ? natural : integer(found->second).value_or(natural);
    };
    Type& part = whole.parts.emplace_back(type(member.type));
    const size_t alignment = stated("align", part.alignment);
    part.member_name = member.name;
    part.offset = aligned_up(whole.size, alignment);
    const size_t specified = stated("align", std::max(part.alignment, part.specified_alignment));
    if (specified > std::max(alignment, whole.specified_alignment) || part.offset % specified != 0) {
      remedy = fmt::format("Write @align({}) on {}.{}, and they agree", specified, declaration.name, member.name);
    }
    if (whole.disputed_layout.empty())
      whole.disputed_layout = part.offset % specified != 0 ? remedy : part.disputed_layout;
    whole.specified_alignment = std::max(whole.specified_alignment, specified);
    whole.size = part.offset + stated("size", part.size);
    whole.alignment = std::max(whole.alignment, part.alignment);
    padded_to = std::max(padded_to, alignment);
    whole.has_atomics |= part.has_atomics;
  }
  whole.size = aligned_up(whole.size, padded_to);
  if (whole.disputed_layout.empty() && whole.size % whole.specified_alignment != 0) whole.disputed_layout = remedy;
  return whole;
}

std::optional<int64_t> Resolver::integer(Tokens tokens) const {
  Cursor cursor(tokens);
  const std::optional<int64_t> value = take_operations(cursor, 0);
  cursor.take_if(",");
  return cursor.is_done() ? value : std::nullopt;
}

std::optional<int64_t> Resolver::take_operations(Cursor& cursor, int level) const {
  constexpr std::string_view kLevels[] = {"<>", "+-", "*/%"};
  if (level == std::ssize(kLevels)) return take_operand(cursor);
  std::optional<int64_t> value = take_operations(cursor, level + 1);
  while (value && !cursor.is_done() && kLevels[level].find(cursor.peek().text[0]) != std::string_view::npos) {
    const std::string_view operation = cursor.take().text;
    // A single < or > is a comparison, not a shift.
    if (level == 0 && !cursor.take_if(operation)) return std::nullopt;
    value = apply(operation[0], value, take_operations(cursor, level + 1));
  }
  return value;
}

std::optional<int64_t> Resolver::take_operand(Cursor& cursor) const {
  if (cursor.take_if("u32") || cursor.take_if("i32") || cursor.peek().is("(")) return integer(cursor.take_bracketed());
  if (cursor.take_if("-")) return apply('-', 0, take_operand(cursor));
  const Token& token = cursor.take();
  return token.is_number() ? whole_literal(token.text) : constant(token.text);
}

std::optional<int64_t> Resolver::constant(std::string_view name) const {
  const Declaration* named = shader_.find(name);
  if (named == nullptr || (!named->type.empty() && is_float(type(named->type).format))) return std::nullopt;
  const auto given = std::ranges::find(overrides_, name, &Override::name);
  if (given == overrides_.end()) return integer(named->value);
  return std::abs(given->value) <= INT32_MAX ? std::optional(static_cast<int64_t>(given->value)) : std::nullopt;
}

}  // namespace ulpscope::wgsl
