#pragma once

// TOML documents as plain data, which keeps the TOML library's header out of their readers.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace ulpscope {

struct TomlValue {
  enum class Type : uint8_t { table, array, string, integer, number, boolean, date };

  Type type = Type::table;
  // The value's name in the table that holds it. The items of an array have the array's name.
  std::string key;
  int line = 0;
  // A string's contents, or how a number or a boolean is written.
  std::string text;
  // The members of a table or the items of an array, in the order of the file.
  std::vector<TomlValue> items;

  // Returns null if the table has no such member.
  const TomlValue* find(std::string_view name) const;

  // The functions below throw, with the line number, if a key is missing or unknown or a value has another type.
  const TomlValue& at(std::string_view name) const;
  void allow_only(std::initializer_list<std::string_view> names) const;
  const std::string& as_string() const;
  int64_t as_integer() const;
  double as_number() const;
  bool as_boolean() const;
  const std::vector<TomlValue>& as_array() const;
  const std::vector<TomlValue>& as_table() const;
};

// Reads one of our own files, which must say `version = <version>`. The caller adds the path to any Error.
TomlValue read_toml(const std::string& path, int version);

}  // namespace ulpscope
