// llama.cpp names its tensors alike in all architectures. Content cannot stand in for these names: a few huge values
// make the residual stream of all layers look the same, and nothing behind a gross fault looks like anything.

#include <algorithm>
#include <array>
#include <map>

#include "pairing/matching.h"

namespace ulpscope {
namespace {

struct GgmlName {
  std::string_view name;
  // These are the endings of the module's path in the models of `transformers`, the likeliest first. For a tensor of a
  // layer, the ending follows the layer's number.
  std::array<std::string_view, 3> modules;
};

constexpr auto kLayerNames = std::to_array<GgmlName>({
    {"attn_norm", {".input_layernorm", ".ln_1"}},
    {"attn_out", {".self_attn", ".attn"}},
    {"ffn_norm", {".pre_feedforward_layernorm", ".post_attention_layernorm", ".ln_2"}},
    {"ffn_gate", {".mlp.gate_proj"}},
    {"ffn_up", {".mlp.up_proj"}},
    {"ffn_out", {".mlp"}},
    {"ffn_moe_out", {".mlp"}},
    {"l_out", {"."}},
});

constexpr auto kModelNames = std::to_array<GgmlName>({
    {"embd", {"embed_tokens"}},
    {"inp_embd", {"embed_tokens"}},
    {"result_norm", {"norm", "ln_f", "final_layernorm"}},
    {"result_output", {"logits", "lm_head"}},
});

// Returns a module's path from its first number on, with a final dot for the layer itself. A path without a number
// gives its last word.
std::string path_ending(std::string_view path) {
  const size_t number = path.find_first_of("0123456789");
  if (number == std::string_view::npos) return std::string(path.substr(path.rfind('.') + 1));
  if (number == 0 || path[number - 1] != '.') return "";
  return std::string(path.substr(number)) + (path.find('.', number) == std::string_view::npos ? "." : "");
}

}  // namespace

void match_ggml_names(Matching& matching) {
  const std::vector<Candidate>& ports = matching.port.candidates;
  const auto is_telling = [](const Candidate& port) {
    return port.name.starts_with("l_out-") || port.name == "result_output";
  };
  if (std::ranges::none_of(ports, is_telling)) return;
  std::multimap<std::string, size_t> references;
  for (size_t i = 0; i < matching.reference.candidates.size(); ++i) {
    const Candidate& candidate = matching.reference.candidates[i];
    if (candidate.is_output && candidate.aliases.empty()) references.emplace(path_ending(candidate.name), i);
    for (const std::string& alias : candidate.aliases) references.emplace(path_ending(alias), i);
  }
  // Where a name repeats, the last tensor is the finished one.
  for (size_t port = ports.size(); port-- > 0;) {
    const std::string_view name = ports[port].name;
    const size_t dash = name.find('-');
    const std::string layer(dash == std::string_view::npos ? "" : name.substr(dash + 1));
    const auto rows = layer.empty() ? std::span<const GgmlName>(kModelNames) : std::span<const GgmlName>(kLayerNames);
    const auto row = std::ranges::find(rows, name.substr(0, dash), &GgmlName::name);
    if (row == rows.end() || !matching.port_is_free(port)) continue;
    for (const std::string_view module : row->modules) {
      const std::string ending = layer + std::string(module);
      if (module.empty() || references.count(ending) != 1) continue;
      const size_t reference = references.find(ending)->second;
      if (matching.reference_is_free(reference)) matching.add({reference, port, PairedBy::similar_name});
      break;
    }
  }
}

}  // namespace ulpscope
