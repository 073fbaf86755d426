#include "io/json_reader.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

using Json = nlohmann::json;

// A tree of this many values takes under 1 GB. A safetensors header has about eight for each tensor.
constexpr int kMaxJsonValues = 8'000'000;

// The library's SAX interface.
class SaxHandler {
 public:
  explicit SaxHandler(FunctionRef<void(const JsonEvent&)> visit) : visit_(visit) {}

  bool null() { return emit(JsonKind::null, "null"); }
  bool boolean(bool truth) { return emit(JsonKind::boolean, truth ? "true" : "false"); }
  bool number_integer(int64_t number) { return emit(JsonKind::number, std::to_string(number)); }
  bool number_unsigned(uint64_t number) { return emit(JsonKind::number, std::to_string(number)); }
  bool number_float(double, const std::string& text) { return emit(JsonKind::number, text); }
  bool string(const std::string& text) { return emit(JsonKind::string, text); }
  static bool binary(const Json::binary_t&) { return false; }
  bool start_object(size_t) { return open(JsonKind::object); }
  bool start_array(size_t) { return open(JsonKind::array); }
  bool end_object() { return end_array(); }
  bool end_array() {
    --depth_;
    return emit(JsonKind::end, "");
  }
  bool key(const std::string& name) {
    key_ = name;
    return true;
  }
  static bool parse_error(size_t, const std::string&, const Json::exception& error) {
    // Drop the library's error code at the start, and its quotation of the input, which may have any length.
    const std::string_view message = error.what();
    fail("invalid JSON: {}.", message.substr(0, message.find("; last read")).substr(message.find("] ") + 2));
  }

 private:
  bool open(JsonKind kind) {
    require(++depth_ <= kMaxJsonDepth, "the JSON is nested more than {} deep.", kMaxJsonDepth);
    return emit(kind, "");
  }

  bool emit(JsonKind kind, std::string_view text) {
    visit_({kind, key_, text});
    key_.clear();
    return true;
  }

  FunctionRef<void(const JsonEvent&)> visit_;
  std::string key_;
  int depth_ = 0;
};

}  // namespace

void walk_json(std::string_view document, FunctionRef<void(const JsonEvent&)> visit) {
  SaxHandler walker(visit);
  Json::sax_parse(document.data(), document.data() + document.size(), &walker);
}

JsonValue parse_json(std::string_view document) {
  JsonValue holder;
  std::vector<JsonValue*> open = {&holder};
  int values = 0;
  walk_json(document, [&](const JsonEvent& event) {
    if (event.kind == JsonKind::end) return open.pop_back();
    require(++values <= kMaxJsonValues, "the JSON has more than {} values, which is the limit.", kMaxJsonValues);
    std::vector<JsonValue>& siblings = open.back()->items;
    siblings.push_back({event.kind, std::string(event.key), std::string(event.text)});
    if (event.kind == JsonKind::array || event.kind == JsonKind::object) open.push_back(&siblings.back());
  });
  return std::move(holder.items.front());
}

const JsonValue* JsonValue::find(std::string_view name) const {
  for (const JsonValue& item : items) {
    if (item.key == name) return &item;
  }
  return nullptr;
}

const JsonValue& JsonValue::at(std::string_view name) const {
  const JsonValue* member = find(name);
  if (member == nullptr) fail("{} is missing.", quote(name));
  return *member;
}

int64_t JsonValue::integer() const {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (kind != JsonKind::number || error != std::errc{} || end != text.data() + text.size()) {
    fail("{} stands where a whole number below 2^63 is needed.", quote(text));
  }
  return number;
}

std::vector<int64_t> JsonValue::integers() const {
  if (kind != JsonKind::array) fail("{} must be a list of whole numbers.", quote(key));
  std::vector<int64_t> numbers;
  numbers.reserve(items.size());
  for (const JsonValue& item : items) numbers.push_back(item.integer());
  return numbers;
}

}  // namespace ulpscope
