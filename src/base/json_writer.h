#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>

namespace ulpscope {

// The "schema" of every JSON result. Keys may be added without raising it.
inline constexpr int kJsonSchema = 1;

// Builds a JSON document in order, and keeps the JSON library's header out of its callers. Numbers that are not finite
// become the strings "nan", "inf" and "-inf". Bytes that are not UTF-8 become U+FFFD.
class JsonWriter {
 public:
  JsonWriter();
  ~JsonWriter();

  JsonWriter& begin_object();
  JsonWriter& end_object();
  JsonWriter& begin_array();
  JsonWriter& end_array();
  // Names the next value of an object.
  JsonWriter& key(std::string_view name);

  JsonWriter& null();
  JsonWriter& value(std::string_view text);
  JsonWriter& value(double number);

  template <std::integral T>
  JsonWriter& value(T number) {
    if constexpr (std::same_as<T, bool>) return boolean(number);
    return integer(static_cast<int64_t>(number));
  }

  template <typename T>
  JsonWriter& value(const std::optional<T>& item) {
    return item ? value(*item) : null();
  }

  template <std::ranges::range Range>
    requires(!std::convertible_to<Range, std::string_view>)
  JsonWriter& value(const Range& items) {
    begin_array();
    for (const auto& item : items) value(item);
    return end_array();
  }

  template <typename T>
  JsonWriter& member(std::string_view name, const T& item) {
    return key(name).value(item);
  }

  // Returns the document, either indented or on one line.
  std::string text(bool indented = true) const;

 private:
  JsonWriter& boolean(bool truth);
  JsonWriter& integer(int64_t number);

  struct Document;
  std::unique_ptr<Document> document_;
};

}  // namespace ulpscope
