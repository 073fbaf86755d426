#include "base/toml.h"

#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>

#include "base/error.h"
#include "base/input_guard.h"
#include "base/text.h"

namespace ulpscope {
namespace {

using Type = TomlValue::Type;

// The names are in the order of TomlValue::Type.
constexpr std::array<std::string_view, 7> kTypeNames = {"a table",  "a list",        "text in quotes", "a whole number",
                                                        "a number", "true or false", "a date or time"};

void expect(const TomlValue& value, Type type) {
  require(value.type == type, "line {}: {} takes {}, not {}.", value.line, quote(value.key),
          kTypeNames[static_cast<size_t>(type)], kTypeNames[static_cast<size_t>(value.type)]);
}

template <typename T>
T number_in(const std::string& text) {
  T number{};
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

TomlValue plain_copy(const toml::node& node, std::string_view key) {
  TomlValue value = {.key = std::string(key), .line = static_cast<int>(node.source().begin.line)};
  const auto set = [&](Type type, std::string text) {
    value.type = type;
    value.text = std::move(text);
  };
  if (const auto* table = node.as_table()) {
    for (const auto& [name, member] : *table) value.items.push_back(plain_copy(member, name.str()));
    std::ranges::stable_sort(value.items, {}, &TomlValue::line);
  } else if (const auto* array = node.as_array()) {
    value.type = Type::array;
    for (const toml::node& item : *array) value.items.push_back(plain_copy(item, key));
  } else if (const auto* string = node.as_string()) {
    set(Type::string, string->get());
  } else if (const auto* integer = node.as_integer()) {
    set(Type::integer, fmt::format("{}", integer->get()));
  } else if (const auto* number = node.as_floating_point()) {
    set(Type::number, fmt::format("{}", number->get()));
  } else if (const auto* boolean = node.as_boolean()) {
    set(Type::boolean, boolean->get() ? "true" : "false");
  } else {
    value.type = Type::date;
  }
  return value;
}

std::string text_of(const std::string& path) {
  constexpr size_t kMaxBytes = size_t{64} << 20;
  protect_input(path);
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> piece{};
  while (file.read(piece.data(), piece.size()).gcount() > 0) {
    text.append(piece.data(), file.gcount());
    require(text.size() <= kMaxBytes, "it has more than {} MiB, which is the limit for TOML.", kMaxBytes >> 20);
  }
  require(file.eof(), "cannot be opened. Is the path right?");
  return text;
}

// The library bounds the nesting of brackets but not that of dotted keys, and it follows both by recursion.
void require_shallow_keys(std::string_view text) {
  constexpr int kMaxDots = 1000;
  int line = 1;
  int dots = 0;
  for (const char c : text) {
    if (c == '\n') ++line;
    dots = c == '\n' ? 0 : dots + (c == '.' ? 1 : 0);
    require(dots <= kMaxDots, "line {}: it has more than {} dots, which is the limit for a line.", line, kMaxDots);
  }
}

TomlValue parse_file(const std::string& path) {
  const std::string text = text_of(path);
  require_shallow_keys(text);
  try {
    return plain_copy(toml::parse(text), "");
  } catch (const toml::parse_error& error) {
    fail("line {}: {}. The file must be TOML, saved as UTF-8.", error.source().begin.line, error.description());
  }
}

}  // namespace

const TomlValue* TomlValue::find(std::string_view name) const {
  const auto found = std::ranges::find(as_table(), name, &TomlValue::key);
  return found == items.end() ? nullptr : &*found;
}

const TomlValue& TomlValue::at(std::string_view name) const {
  const TomlValue* member = find(name);
  require(member != nullptr, "line {}: the key {} is missing.", line, quote(name));
  return *member;
}

void TomlValue::allow_only(std::initializer_list<std::string_view> names) const {
  for (const TomlValue& member : as_table()) {
    if (std::ranges::find(names, member.key) != names.end()) continue;
    fail("line {}: {} is not a key here. Use {}.", member.line, quote(member.key), join(names, ", "));
  }
}

const std::string& TomlValue::as_string() const {
  expect(*this, Type::string);
  return text;
}

int64_t TomlValue::as_integer() const {
  expect(*this, Type::integer);
  return number_in<int64_t>(text);
}

double TomlValue::as_number() const {
  if (type != Type::integer) expect(*this, Type::number);
  return number_in<double>(text);
}

bool TomlValue::as_boolean() const {
  expect(*this, Type::boolean);
  return text == "true";
}

const std::vector<TomlValue>& TomlValue::as_array() const {
  expect(*this, Type::array);
  return items;
}

const std::vector<TomlValue>& TomlValue::as_table() const {
  expect(*this, Type::table);
  return items;
}

TomlValue read_toml(const std::string& path, int version) {
  TomlValue document = parse_file(path);
  const TomlValue* found = document.find("version");
  require(found != nullptr, "has no version. Start the file with the line: version = {}", version);
  require(found->as_integer() == version, "line {}: this release reads version {}, not {}. Is there a newer ulpscope?",
          found->line, version, found->text);
  return document;
}

}  // namespace ulpscope
