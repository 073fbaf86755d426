#include "pairing/repeats.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace ulpscope {
namespace {

bool have_equal_bits(const NamedTensor& a, const NamedTensor& b) {
  return a.tensor.format() == b.tensor.format() && a.tensor.shape() == b.tensor.shape() &&
         a.stated_format == b.stated_format && a.tensor.codes().text() == b.tensor.codes().text();
}

// The stage's own name, or else that of the outermost module.
bool is_better_name(const StageInfo& stage, const std::string& name, const std::string& other) {
  if (name == stage.name || other == stage.name) return name == stage.name;
  return std::ranges::count(name, '.') < std::ranges::count(other, '.');
}

}  // namespace

void merge_repeated_results(std::span<const StageInfo> stages, Trace& port) {
  std::unordered_map<std::string_view, std::vector<const StageInfo*>> stages_named;
  for (const StageInfo& stage : stages) {
    if (stage.aliases.empty()) continue;
    stages_named[stage.name].push_back(&stage);
    for (const std::string& alias : stage.aliases) stages_named[alias].push_back(&stage);
  }
  std::vector<NamedTensor> kept;
  // The kept entries that bear one of a stage's names.
  std::unordered_map<const StageInfo*, std::vector<size_t>> bearers;
  const auto merges = [&](const NamedTensor& entry, const StageInfo& stage) {
    for (const size_t index : bearers[&stage]) {
      NamedTensor& earlier = kept[index];
      // One name twice is two calls, each with a stage of its own, unless the stage has that name twice.
      const auto uses = std::ranges::count(stage.aliases, entry.name) + (stage.name == entry.name ? 1 : 0);
      if ((earlier.name == entry.name && uses < 2) || !have_equal_bits(earlier, entry)) continue;
      if (is_better_name(stage, entry.name, earlier.name)) earlier.name = entry.name;
      return true;
    }
    return false;
  };
  for (NamedTensor& entry : port.entries) {
    const auto named = stages_named.find(entry.name);
    if (named != stages_named.end()) {
      if (std::ranges::any_of(named->second, [&](const StageInfo* stage) { return merges(entry, *stage); })) continue;
      for (const StageInfo* stage : named->second) bearers[stage].push_back(kept.size());
    }
    kept.push_back(std::move(entry));
  }
  port.entries = std::move(kept);
}

}  // namespace ulpscope
