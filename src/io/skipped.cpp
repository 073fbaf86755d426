#include "io/skipped.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "io/names.h"

namespace ulpscope {

void add_unread(Trace& trace, std::string name, std::string_view reason) {
  require_tensor_count(trace.skipped.size() + 1);
  if (reason.ends_with('.')) reason.remove_suffix(1);
  trace.skipped.push_back({.name = std::move(name), .reason = std::string(reason)});
}

void add_label(Trace& trace, std::string name, std::string_view text) {
  if (!trace.skipped.empty() && trace.skipped.back().is_label() && trace.skipped.back().name == name) {
    trace.skipped.back().text.append(", ").append(text);
    return;
  }
  require_tensor_count(trace.skipped.size() + 1);
  trace.skipped.push_back({.name = std::move(name), .text = std::string(text)});
}

void add_note_once(Trace& trace, std::string_view note) {
  if (std::ranges::find(trace.notes, note) == trace.notes.end()) trace.notes.emplace_back(note);
}

std::vector<std::string> notes_on_skipped(const Trace& trace) {
  std::map<std::string_view, std::vector<std::string>> names_by_reason;
  std::vector<std::string> labels;
  for (const Skipped& part : trace.skipped)
    (part.is_label() ? labels : names_by_reason[part.reason]).push_back(part.name);
  std::vector<std::string> notes;
  notes.reserve(names_by_reason.size() + 1);
  for (const auto& [reason, names] : names_by_reason) {
    notes.push_back(fmt::format("did not read {}: {}", some_names(names), reason));
  }
  if (!labels.empty()) notes.push_back("skipped values that are not numbers: " + some_names(labels));
  return notes;
}

}  // namespace ulpscope
