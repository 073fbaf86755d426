#include "pairing/repeats.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace ulpscope {
namespace {

// Whether `copy` has the bits of `source`, or those of a cast of it to another floating-point format.
bool is_copy(const NamedTensor& copy, const NamedTensor& source) {
  const Tensor& a = copy.tensor;
  const Tensor& b = source.tensor;
  if (a.shape() != b.shape() || copy.stated_format != source.stated_format) return false;
  if (a.format() == b.format()) return a.codes().text() == b.codes().text();
  const auto is_wide_float = [](Format format) { return is_float(format) && info(format).bits >= 16; };
  return is_wide_float(a.format()) && is_wide_float(b.format()) &&
         a.codes().text() == Tensor::from_values(a.format(), b.shape(), b.values()).codes().text();
}

// The best name is the stage's own, or else that of the outermost module.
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
      // A name that occurs twice stands for two calls, each with a stage of its own, unless the stage itself has that
      // name twice.
      const auto uses = std::ranges::count(stage.aliases, entry.name) + (stage.name == entry.name ? 1 : 0);
      if (earlier.name == entry.name && uses < 2) continue;
      // A cast adds a rounding of its own, so the coarser of the two is the one to judge.
      const bool is_coarser = info(entry.tensor.format()).bits < info(earlier.tensor.format()).bits;
      if (!(is_coarser ? is_copy(entry, earlier) : is_copy(earlier, entry))) continue;
      if (is_coarser) earlier.tensor = entry.tensor;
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
