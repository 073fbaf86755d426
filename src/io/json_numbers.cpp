#include "io/json_numbers.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "io/json_reader.h"
#include "io/names.h"
#include "io/printed_array.h"
#include "io/skipped.h"

namespace ulpscope {
namespace {

// Python's json module writes NaN, Infinity and -Infinity bare, which JSON does not allow.
std::string with_non_finite_quoted(std::string_view document) {
  std::string result;
  result.reserve(document.size());
  bool in_string = false;
  for (size_t at = 0; at < document.size();) {
    size_t length = in_string && document[at] == '\\' ? 2 : 1;
    if (document[at] == '"') in_string = !in_string;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && document[at] == word[0] && document.substr(at).starts_with(word)) length = word.size();
    }
    const std::string_view mark = length > 2 ? "\"" : "";
    result.append(mark).append(document.substr(at, length)).append(mark);
    at += length;
  }
  return result;
}

std::optional<PrintedNumber> number_in(const JsonEvent& event) {
  if (event.kind == JsonKind::boolean) return parse_printed_number(event.text == "true" ? "1" : "0");
  const std::optional<PrintedNumber> number = parse_printed_number(event.text);
  // JSON holds NaN and the infinities as strings. Any other string is a label, even if it is made of digits.
  return event.kind == JsonKind::string && number && number->last_place ? std::nullopt : number;
}

class ArrayCollector {
 public:
  void visit(const JsonEvent& event) {
    if (event.kind == JsonKind::end) return close();
    if (array_ && add_to_array(event)) return;
    if (!open_.empty() && open_.back().is_array) check_not_mixed(open_.back(), event);
    std::string name = name_of_next(event.key);
    if (event.kind != JsonKind::array && event.kind != JsonKind::object) return add_scalar(event, std::move(name));
    if (event.kind == JsonKind::array) array_.emplace().open_list();
    open_.push_back({std::move(name), event.kind == JsonKind::array, trace_.entries.size()});
  }

  // Says where in the document the collector is, as the start of an error message.
  std::string place() const {
    if (open_.empty() || (open_.back().name.empty() && !array_)) return "";
    return fmt::format("in {}: ", open_.back().name.empty() ? "the array" : quote(open_.back().name));
  }

  Trace finish() {
    keep_written_order(trace_);
    return std::move(trace_);
  }

 private:
  struct Container {
    std::string name;
    bool is_array;
    size_t first_entry;
    int64_t length = 0;
    std::optional<std::string> first_string;
  };

  // A row that starts with "n/a" is no list of labels, and skipping it would lose data.
  static void check_not_mixed(Container& list, const JsonEvent& event) {
    if (event.kind == JsonKind::string && !list.first_string) list.first_string = event.text;
    if (event.kind == JsonKind::number && list.first_string)
      fail("{} stands among numbers.", quote(*list.first_string));
  }

  std::string name_of_next(std::string_view key) {
    if (open_.empty()) return "";
    Container& parent = open_.back();
    return nested_name(parent.name, parent.is_array ? std::to_string(parent.length++) : std::string(key));
  }

  void add(NamedTensor entry) {
    require_tensor_count(trace_.entries.size() + 1);
    trace_.entries.push_back(std::move(entry));
  }

  void add_scalar(const JsonEvent& event, std::string name) {
    const bool is_in_list = !open_.empty() && open_.back().is_array;
    // In a list of strings, "nan" is a word and not a number.
    const bool is_word = is_in_list && event.kind == JsonKind::string;
    const std::optional<PrintedNumber> number = is_word ? std::nullopt : number_in(event);
    if (!number && event.kind == JsonKind::number) return add_unread(trace_, std::move(name), "f64 cannot hold it");
    if (!number) return add_label(trace_, is_in_list ? open_.back().name : name, event.text);
    PrintedArray scalar;
    scalar.add(*number);
    NamedTensor entry = scalar.finish(std::move(name));
    entry.is_plain_number = true;
    add(std::move(entry));
  }

  // Returns false if the array turns out to be a list of other things.
  bool add_to_array(const JsonEvent& event) {
    if (event.kind == JsonKind::array) {
      array_->open_list();
    } else if (const std::optional<PrintedNumber> number = number_in(event)) {
      require(!after_null_, kNullMessage);
      array_->add(*number);
    } else if (event.kind == JsonKind::null) {
      require(array_->empty(), kNullMessage);
      after_null_ = true;
    } else {
      if (!array_->empty())
        fail("{} stands among numbers.", event.kind == JsonKind::object ? "an object" : quote(event.text));
      for (size_t inner = array_->depth(); inner > 1; --inner)
        open_.push_back({name_of_next(""), true, trace_.entries.size()});
      end_array();
      return false;
    }
    return true;
  }

  void close() {
    if (array_) {
      array_->close_list();
      if (array_->depth() > 0) return;
      if (array_->empty()) {
        add_label(trace_, open_.back().name, after_null_ ? "null" : "");
      } else {
        add(array_->finish(open_.back().name));
      }
      end_array();
    } else {
      apply_shape(open_.back());
    }
    open_.pop_back();
  }

  void end_array() {
    array_.reset();
    after_null_ = false;
  }

  // An object such as {"shape": [2, 3], "data": [...]} is one tensor.
  void apply_shape(const Container& object) {
    std::vector<NamedTensor>& entries = trace_.entries;
    const auto members = std::span(entries).subspan(object.first_entry);
    if (std::ranges::count(members, false, &NamedTensor::is_plain_number) != 2) return;
    const auto member = [&](std::string_view key, std::string_view synonym) {
      return std::ranges::find_if(members, [&](const NamedTensor& entry) {
        return !entry.is_plain_number &&
               (entry.name == nested_name(object.name, key) || entry.name == nested_name(object.name, synonym));
      });
    };
    const auto extents = member("shape", "dims");
    const auto data = member("data", "values");
    if (extents == members.end() || data == members.end() || extents->tensor.format() != Format::i64) return;
    Shape shape(extents->tensor.size());
    extents->tensor.read(0, std::span(shape));
    data->name = object.name;
    data->tensor = data->tensor.reshaped(shape);
    entries.erase(entries.end() - (members.end() - extents));
  }

  static constexpr std::string_view kNullMessage =
      "null stands among numbers, and may mean NaN or an infinity. Write those as \"nan\", \"inf\" and \"-inf\".";

  std::vector<Container> open_;  // The open containers, down to the outermost list of `array_`.
  std::optional<PrintedArray> array_;
  bool after_null_ = false;
  Trace trace_;
};

}  // namespace

Trace read_json_numbers(const Bytes& contents, const std::string& /*path*/) {
  std::string_view document = contents.text();
  std::string repaired;
  if (document.find("NaN") != std::string_view::npos || document.find("Infinity") != std::string_view::npos) {
    document = repaired = with_non_finite_quoted(document);
  }
  ArrayCollector collector;
  try {
    walk_json(document, [&](const JsonEvent& event) { collector.visit(event); });
  } catch (const Error& error) {
    fail("{}{}", collector.place(), error.what());
  }
  return collector.finish();
}

Trace read_json_lines(const Bytes& contents, const std::string& path) {
  // The lines become the items of one list, and keep their numbers for messages.
  std::string list = "[";
  bool needs_comma = false;
  bool is_after_line = false;
  for (const char c : contents.text().substr(contents.text().find('{'))) {
    if (c == '{' && is_after_line && needs_comma) list += ',';
    list += c;
    if (c == ' ' || c == '\t') continue;
    is_after_line = c == '\n' || c == '\r';
    if (!is_after_line) needs_comma = c == '}';
  }
  return read_json_numbers(Bytes::adopt(std::move(list += ']')), path);
}

}  // namespace ulpscope
