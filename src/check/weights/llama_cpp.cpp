#include "check/weights/llama_cpp.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace ulpscope {
namespace {

// These rotate neighbours. `transformers` rotates the two halves of a head, as the second kind does.
constexpr auto kInterleaving =
    std::to_array<std::string_view>({"llama", "arcee", "deci", "granite", "granitemoe", "minicpm", "olmo", "smollm3"});
constexpr auto kHalving = std::to_array<std::string_view>(
    {"gemma", "gemma2", "gemma3", "olmo2", "olmoe", "qwen2", "qwen2moe", "qwen3", "qwen3moe"});

std::string setting_of(const Trace& trace, const std::string& key) {
  const auto found = trace.metadata.find(key);
  return found == trace.metadata.end() ? "" : found->second;
}

std::string architecture_of(const Trace& trace) { return setting_of(trace, "general.architecture"); }

}  // namespace

bool is_llama_cpp_model(const Trace& trace) {
  const auto is_weight = [](const NamedTensor& entry) { return glob_matches("blk.*.weight", entry.name); };
  return !architecture_of(trace).empty() && std::ranges::any_of(trace.entries, is_weight);
}

void undo_conversion(Trace& trace) {
  if (!is_llama_cpp_model(trace)) return;
  const auto is_derived = [](const NamedTensor& entry) { return glob_matches("rope_*.weight", entry.name); };
  if (std::erase_if(trace.entries, is_derived) > 0)
    trace.notes.emplace_back(
        "the factors of the rotary frequencies are no weights of the model, so only a dump tests them");
  const std::string architecture = architecture_of(trace);
  if (architecture != "gemma" && architecture != "gemma2" && architecture != "gemma3") return;
  // Gemma's norms add one to their weight, and llama.cpp's do not.
  for (NamedTensor& entry : trace.entries) {
    if (!entry.name.ends_with("norm.weight")) continue;
    std::vector<double> values = entry.tensor.values();
    for (double& value : values) value -= 1;
    entry.tensor = Tensor::from_values(Format::f32, entry.tensor.shape(), values);
  }
}

void check_rotary_order(const Trace& port, const Arrangement& arrangement, Stage& stage) {
  const bool is_query = stage.name.ends_with("q_proj.weight");
  if ((!is_query && !stage.name.ends_with("k_proj.weight")) || stage.shape.size() != 2 || stage.differs()) return;
  const std::string architecture = architecture_of(port);
  const bool interleaves = std::ranges::count(kInterleaving, architecture) > 0;
  if (!interleaves && std::ranges::count(kHalving, architecture) == 0) return;
  const std::string heads =
      setting_of(port, architecture + (is_query ? ".attention.head_count" : ".attention.head_count_kv"));
  const bool has_right_heads =
      arrangement.head_width > 0 && (heads.empty() || heads == std::to_string(stage.shape[0] / arrangement.head_width));
  if (interleaves ? has_right_heads : arrangement.head_width == 0) return;
  stage.evidence.add(Fault::weight);
  stage.causes.push_back(
      {"rotary_pairing",
       interleaves ? fmt::format("For the architecture {}, llama.cpp rotates neighbouring rows. The converter must "
                                 "interleave the two halves of each head of the queries and the keys, and has not.",
                                 architecture)
                   : fmt::format("For the architecture {}, llama.cpp rotates the two halves of each head as the model "
                                 "does. The converter must not interleave them.",
                                 architecture)});
}

}  // namespace ulpscope
