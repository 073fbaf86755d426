#pragma once

// Reads JSON, and keeps the JSON library's header out of its callers.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace ulpscope {

enum class JsonKind : uint8_t { null, boolean, number, string, array, object, end };

// A scalar, the start of an array or an object, or the end of one.
struct JsonEvent {
  JsonKind kind;
  std::string_view key;   // Empty outside an object.
  std::string_view text;  // A string's contents, or any other scalar as it is written.
};

inline constexpr int kMaxJsonDepth = 100;

// Visits each event in order without building a tree, for documents that may be large.
void walk_json(std::string_view document, FunctionRef<void(const JsonEvent&)> visit);

struct JsonValue {
  JsonKind kind = JsonKind::null;
  std::string key;
  std::string text;
  std::vector<JsonValue> items;  // An array or an object has them in the document's order.

  // Returns the member of that name, or null.
  const JsonValue* find(std::string_view name) const;
  // Each throws if the member is missing or the value is of another kind.
  const JsonValue& at(std::string_view name) const;
  int64_t integer() const;
  std::vector<int64_t> integers() const;
};

JsonValue parse_json(std::string_view document);

}  // namespace ulpscope
