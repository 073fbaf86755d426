#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ulpscope::swin {

// The channels of one plane of a tensor, the width of a head or of a chunk of the MLP, and the K of an fp8 MMA.
inline constexpr int64_t kRun = 32;
inline constexpr int64_t kWindowTokens = 16;
inline constexpr int64_t kBlockWindows = 4;
inline constexpr int64_t kBlockTokens = kBlockWindows * kWindowTokens;
// A cell is 2 x 2 tokens, its quadrants, and one pixel of a half-resolution tensor.
inline constexpr int64_t kQuadrants = 4;
inline constexpr int64_t kBlockCells = kBlockTokens / kQuadrants;

struct Layer {
  int64_t channels = 0;  // C
  int64_t heads = 0;     // NH
  // NPM: the outputs of the patch merge, or 0 if there is none.
  int64_t merge_outputs = 0;
  // CIN: the inputs of a decoder's patch expand, or 0 for an encoder.
  int64_t expand_inputs = 0;

  bool operator==(const Layer&) const = default;

  bool merges() const { return merge_outputs > 0; }
  bool is_decoder() const { return expand_inputs > 0; }
  int64_t attention_width() const { return kRun * heads; }
  int64_t mlp_width() const { return 4 * channels; }
};

struct NamedLayer {
  std::string_view name;
  Layer layer;
};

inline constexpr auto kLayers = std::to_array<NamedLayer>({
    {"enc1", {.channels = 64, .heads = 2, .merge_outputs = 96}},
    {"enc2", {.channels = 96, .heads = 4, .merge_outputs = 128}},
    {"enc3", {.channels = 128, .heads = 4}},
    {"dec2", {.channels = 96, .heads = 4, .expand_inputs = 128}},
    {"dec1", {.channels = 64, .heads = 2, .expand_inputs = 96}},
});

}  // namespace ulpscope::swin
