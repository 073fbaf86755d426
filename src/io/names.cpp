#include "io/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {

void require_tensor_count(uint64_t count) {
  // The largest mixtures of experts have a few hundred thousand.
  constexpr uint64_t kMaxTensors = 1'000'000;
  require(count <= kMaxTensors, "there are more than {} tensors, which is the limit. Keep fewer stages or steps.",
          kMaxTensors);
}

std::vector<std::string> distinct_names(const Trace& trace) {
  std::unordered_map<std::string, int> uses;
  for (const NamedTensor& entry : trace.entries) uses[entry.name] = 0;
  std::vector<std::string> names;
  names.reserve(trace.entries.size());
  for (const NamedTensor& entry : trace.entries) {
    int& use = uses[entry.name];
    std::string name = entry.name;
    if (++use > 1) {
      while (uses.contains(name = fmt::format("{}#{}", entry.name, use))) ++use;
    }
    names.push_back(std::move(name));
  }
  return names;
}

void sort_by_name(Trace& trace) {
  std::multimap<std::string, NamedTensor, bool (*)(std::string_view, std::string_view)> sorted(natural_less);
  for (NamedTensor& entry : trace.entries) {
    std::string name = entry.name;
    sorted.emplace(std::move(name), std::move(entry));
  }
  trace.entries.clear();
  for (auto& [name, entry] : sorted) trace.entries.push_back(std::move(entry));
  trace.ordered = false;
}

void keep_written_order(Trace& trace) {
  trace.ordered = true;
  if (std::ranges::is_sorted(trace.entries, {}, &NamedTensor::name) &&
      !std::ranges::is_sorted(trace.entries, natural_less, &NamedTensor::name)) {
    sort_by_name(trace);
  }
}

std::string nested_name(std::string_view outer, std::string_view inner) {
  return fmt::format("{}{}{}", outer, outer.empty() || inner.empty() ? "" : ".", inner);
}

std::string some_names(const std::vector<std::string>& names) {
  constexpr size_t kShown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) text += (i == 0 ? "" : ", ") + quote(names[i]);
  return names.size() <= kShown ? text : fmt::format("{} and {} more", text, names.size() - kShown);
}

}  // namespace ulpscope
