#include "check/weights/llama_cpp.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/text.h"

namespace ulpscope {
namespace {

// The rotary embedding of the kInterleaving architectures rotates neighbouring rows. That of kHalving rotates the two
// halves of a head, as `transformers` does.
constexpr auto kInterleaving =
    std::to_array<std::string_view>({"llama", "arcee", "deci", "granite", "granitemoe", "minicpm", "olmo", "smollm3"});
constexpr auto kHalving = std::to_array<std::string_view>(
    {"gemma", "gemma2", "gemma3", "olmo2", "olmoe", "qwen2", "qwen2moe", "qwen3", "qwen3moe"});

constexpr auto kProjections = std::to_array<std::string_view>({"q", "k", "v", "o", "gate", "up", "down"});

std::string setting_of(const Trace& trace, const std::string& key) {
  const auto found = trace.metadata.find(key);
  return found == trace.metadata.end() ? "" : found->second;
}

std::string architecture_of(const Trace& trace) { return setting_of(trace, "general.architecture"); }

// A constant vector is the same in any order, so it cannot show a wrong one.
bool is_constant_vector(const Tensor& weight) {
  if (weight.shape().size() == 2) return false;
  const std::vector<double> values = weight.values();
  return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
}

// `head_width` is that of the heads whose halves the port has interleaved, or 0.
std::optional<Finding> wrong_rotary_order(const Trace& port, bool is_query, int64_t rows, int64_t head_width) {
  const std::string architecture = architecture_of(port);
  if (std::ranges::count(kHalving, architecture) > 0 && head_width > 0) {
    return Finding{"rotary_pairing",
                   fmt::format("For the architecture {}, llama.cpp rotates the two halves of each head as the model "
                               "does. The converter must not interleave them.",
                               architecture)};
  }
  const std::string heads =
      setting_of(port, architecture + (is_query ? ".attention.head_count" : ".attention.head_count_kv"));
  const bool has_right_heads = head_width > 0 && (heads.empty() || heads == std::to_string(rows / head_width));
  if (has_right_heads || std::ranges::count(kInterleaving, architecture) == 0) return std::nullopt;
  return Finding{"rotary_pairing",
                 fmt::format("For the architecture {}, llama.cpp rotates neighbouring rows. The converter must "
                             "interleave the two halves of each head of the queries and the keys, and has not.",
                             architecture)};
}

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

void check_arrangement(const Trace& port, const Tensor& weight, const Arrangement& arrangement, Stage& stage) {
  const auto is_of = [&](std::string_view projection) {
    return stage.name.ends_with(fmt::format(".{}_proj.{}", projection, weight.shape().size() == 2 ? "weight" : "bias"));
  };
  if (stage.differs() || std::ranges::none_of(kProjections, is_of)) return;
  std::optional<Finding> cause;
  if (arrangement.text.starts_with("transposed")) {
    cause = {"weight_transposed", "llama.cpp takes this matrix as the model has it, with a row for each output."};
  } else if (!is_of("q") && !is_of("k")) {
    if (arrangement.head_width > 0) cause = {"rotary_pairing", "Only the queries and the keys may be interleaved."};
  } else if (!is_constant_vector(weight)) {
    cause = wrong_rotary_order(port, is_of("q"), weight.shape()[0], arrangement.head_width);
  }
  if (!cause) return;
  stage.evidence.add(Fault::weight);
  stage.causes.push_back(*cause);
}

}  // namespace ulpscope
