#include "base/json_writer.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

namespace ulpscope {

using Json = nlohmann::ordered_json;

struct JsonWriter::Document {  // NOLINT(bugprone-exception-escape): a null Json is made without throwing.
  Json root;
  std::vector<Json*> open;
  std::string key;

  Json& add(Json item) {
    if (open.empty()) return root = std::move(item);
    if (open.back()->is_array()) return open.back()->emplace_back(std::move(item));
    // Appends without the linear search for an equal key, which would make large objects quadratic.
    return open.back()->get_ref<Json::object_t&>().emplace_back(key, std::move(item)).second;
  }
};

JsonWriter::JsonWriter() : document_(std::make_unique<Document>()) {}

JsonWriter::~JsonWriter() = default;

JsonWriter& JsonWriter::begin_object() {
  document_->open.push_back(&document_->add(Json::object()));
  return *this;
}

JsonWriter& JsonWriter::begin_array() {
  document_->open.push_back(&document_->add(Json::array()));
  return *this;
}

JsonWriter& JsonWriter::end_object() {
  document_->open.pop_back();
  return *this;
}

JsonWriter& JsonWriter::end_array() { return end_object(); }

JsonWriter& JsonWriter::key(std::string_view name) {
  document_->key = name;
  return *this;
}

JsonWriter& JsonWriter::null() {
  document_->add(nullptr);
  return *this;
}

JsonWriter& JsonWriter::value(std::string_view text) {
  document_->add(text);
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  if (std::isnan(number)) return value("nan");
  if (std::isinf(number)) return value(number > 0 ? "inf" : "-inf");
  document_->add(number);
  return *this;
}

JsonWriter& JsonWriter::boolean(bool truth) {
  document_->add(truth);
  return *this;
}

JsonWriter& JsonWriter::integer(int64_t number) {
  document_->add(number);
  return *this;
}

std::string JsonWriter::text(bool indented) const {
  // The output is ASCII only, so that no control character of a user's name reaches a terminal.
  return document_->root.dump(indented ? 2 : -1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace ulpscope
