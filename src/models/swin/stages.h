#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "models/swin/layer.h"
#include "numeric/format.h"
#include "tensor/model.h"

namespace ulpscope::swin {

// The stages are in the order of execution.
enum class Stage : uint8_t {
  // clang-format off
  config, weights, input, skip, blocks,
  expand_acc, x0, sum1, h1, queries, values, scores, exponentials, probabilities, attended, x1, sum2, h2, z, gelu, x2,
  out, output, merge_in, merge_acc, merged, merged_noclamp,
  // clang-format on
};

struct StageRow {
  std::string_view name;
  Format format;
  // Reports show this as the stage's origin.
  std::string_view formula;
  // Whether a matrix product computes it.
  bool is_product = false;
  StageKind kind = StageKind::inner;
};

// The rows are in the order of Stage.
inline constexpr auto kStages = [] {
  using enum Format;
  constexpr bool kProduct = true;
  return std::to_array<StageRow>({
      {"config", i32, "C, NH, NPM, CIN, W, H, sx, sy", false, StageKind::weight},
      {"weights", u8, "the weight buffer", false, StageKind::weight},
      {"input", e4m3, "", false, StageKind::input},
      {"skip", e4m3, "", false, StageKind::input},
      {"blocks", i32, "bx and by of the blocks whose stages are shown"},
      {"Y", f16, "mm(input, We, be)", kProduct},
      {"x0", f16, "the loaded tokens, or a decoder's q(Y) + skip"},
      {"sum1", f16, "the sum of x0 * x0, in the first tree"},
      {"h1", e4m3, "norm(x0, sum1, g1)"},
      {"Q", e4m3, "q(mm(h1, Wq))", kProduct},
      {"V", f16, "mm(h1, Wv)", kProduct},
      {"S", f16, "mm(Q, Q^T, bias)", kProduct},
      {"w", f16, "exponential(S)"},
      {"P", f16, "w * (1 / the sum of its row)"},
      {"O", e4m3, "q(mm(P, V))", kProduct},
      {"x1", f16, "mm(O, Wo, x0 + bo)", kProduct},
      {"sum2", f16, "the sum of x1 * x1, in the second tree"},
      {"h2", e4m3, "norm(x1, sum2, g2)"},
      {"z", f16, "mm(h2, W1, b1)", kProduct},
      {"gelu", e4m3, "q(gelu(z))"},
      {"x2", f16, "mm(gelu, W2, x1 + b2)", kProduct},
      {"out", e4m3, "q(x2)"},
      {"output", e4m3, "out of every block, stored", false, StageKind::output},
      {"merge_in", e4m3, "out, with the four tokens of a cell in one row"},
      {"merge_acc", f16, "mm(merge_in, Wm, bm)", kProduct},
      {"merged", e4m3, "q(clamp(merge_acc)) of every block, stored", false, StageKind::output},
      {"merged_noclamp", e4m3, "q(merge_acc) of every block, stored"},
  });
}();

constexpr const StageRow& row_of(Stage stage) { return kStages[static_cast<size_t>(stage)]; }

// The stages that a layer has, in the order of Model::stages().
inline std::vector<Stage> stages_of(const Layer& layer) {
  std::vector<Stage> stages;
  for (size_t i = 0; i < kStages.size(); ++i) {
    const auto stage = static_cast<Stage>(i);
    const bool needs_decoder = stage == Stage::skip || stage == Stage::expand_acc;
    if (needs_decoder ? layer.is_decoder() : stage < Stage::merge_in || layer.merges()) stages.push_back(stage);
  }
  return stages;
}

// Whether the stage is a tensor of the whole layer, rather than of the blocks that are shown.
constexpr bool is_stored(Stage stage) { return stage == Stage::output || stage >= Stage::merged; }

}  // namespace ulpscope::swin
