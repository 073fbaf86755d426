#include "cli/written.h"

#include <fmt/core.h>

#include "base/text.h"

namespace ulpscope::cli {

void print_written(const Trace& trace, const std::string& path) {
  constexpr size_t kMostListed = 8;
  for (const std::string& note : trace.notes) fmt::print("{}\n", printable(note));
  const size_t count = trace.entries.size();
  fmt::print("wrote {} tensor{} to {}\n", count, count == 1 ? "" : "s", printable(path));
  for (size_t i = 0; count <= kMostListed && i < count; ++i) {
    const NamedTensor& entry = trace.entries[i];
    fmt::print("  {}  {} {}\n", printable(entry.name), name_of(entry.tensor.format()),
               shape_text(entry.tensor.shape()));
  }
}

void add_written(JsonWriter& json, const Trace& trace, const std::string& path) {
  json.member("output", path).key("tensors").begin_array();
  for (const NamedTensor& entry : trace.entries) {
    json.begin_object().member("name", entry.name).member("format", name_of(entry.tensor.format()));
    json.member("shape", entry.tensor.shape()).end_object();
  }
  json.end_array().member("notes", trace.notes);
}

void report_written(const Trace& trace, const std::string& path, bool as_json) {
  if (!as_json) return print_written(trace, path);
  JsonWriter json;
  add_written(json.begin_object().member("schema", kJsonSchema), trace, path);
  fmt::print("{}\n", json.end_object().text());
}

}  // namespace ulpscope::cli
