#include "layout/builtin.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

// Quantised weights are [N, K], outputs by inputs, as in a PyTorch Linear. In a fragment, the lane is 4 g + t.
std::vector<Layout> make_builtin_layouts() {
  return {
      {.name = "bitnet-w2a8",
       .summary = "BitNet's GPU kernel: [N, K] in tiles of 16 x 32",
       .axes = {"n:* bottom:2 row:8", "k:* right:2 field:4 byte:4"},
       .order = {"n k bottom right row byte field"},
       .bits = 2,
       .offset = 2},
      {.name = "bitnet-hf",
       .summary = "BitNet in Hugging Face transformers: [N, K] as [N/4, K]",
       .axes = {"field:4 n:*", "k:*"},
       .order = {"n", "k field"},
       .bits = 2,
       .offset = 1,
       .levels = 3,
       .padding = 0},
      {.name = "bitnet-i2s",
       .summary = "I2_S of bitnet.cpp, as its converter and x86 build write it",
       .axes = {"block:* field:4 byte:32"},
       .order = {"block byte -field"},
       .flat = true,
       .bits = 2,
       .offset = 1,
       .levels = 3,
       .scale = LayoutScale::tail},
      {.name = "bitnet-i2s-arm",
       .summary = "I2_S of the ARM NEON build: blocks of 64",
       .axes = {"block:* field:4 byte:16"},
       .order = {"block byte -field"},
       .flat = true,
       .bits = 2,
       .offset = 1,
       .levels = 3,
       .scale = LayoutScale::tail},
      {.name = "bitnet-i2s-rows",
       .summary = "I2_S of an x86 build without ACT_PARALLEL: four rows to a byte",
       .axes = {"n:* field:4", "k:*"},
       .order = {"n k -field"},
       .bits = 2,
       .offset = 1,
       .levels = 3,
       .scale = LayoutScale::tail},
      {.name = "tq1_0",
       .summary = "GGUF TQ1_0: 256 values in base 3 and an f16 scale, in 54 bytes",
       .axes = {"block:* value:256"},
       .order = {"block value"},
       .bits = 2,
       .offset = 1,
       .levels = 3,
       .scale = LayoutScale::base3_block},
      {.name = "tq2_0",
       .summary = "GGUF TQ2_0: 256 values and an f16 scale, in 66 bytes",
       .axes = {"block:* half:2 field:4 byte:32"},
       .order = {"block half byte field"},
       .bits = 2,
       .offset = 1,
       .levels = 3,
       .scale = LayoutScale::block},
      {.name = "gptq",
       .summary = "GPTQ qweight: [N, K] as [K/8, N]",
       .axes = {"n:*", "k:* nibble:8"},
       .order = {"k", "n nibble"},
       .bits = 4,
       .word = Format::i32},
      {.name = "gptq-zeros",
       .summary = "GPTQ qzeros: [groups, N] as [groups, N/8], less one",
       .axes = {"n:* nibble:8"},
       .order = {"n nibble"},
       .bits = 4,
       .offset = -1,
       .word = Format::i32},
      {.name = "awq",
       .summary = "AWQ qweight for GEMM: [N, K] as [K, N/8]",
       .axes = {"n:* pair:4 odd:2", "k:*"},
       .order = {"k", "n odd pair"},
       .bits = 4,
       .word = Format::i32},
      {.name = "awq-zeros",
       .summary = "AWQ qzeros: [groups, N] as [groups, N/8]",
       .axes = {"n:* pair:4 odd:2"},
       .order = {"n odd pair"},
       .bits = 4,
       .word = Format::i32},
      {.name = "swin-pair",
       .summary = "the pair order of the FP8 Swin block's channels, along the last axis",
       .axes = {"group:* quad:8 pair:2 odd:2"},
       .order = {"group pair quad odd"}},
      {.name = "swin-tiles",
       .summary = "its weights: [K, N] in tiles of 32 x 16 that run down K first",
       .axes = {"k:* register:2 t:4 byte:4", "n:* right:2 g:8"},
       .order = {"n k g t right register byte"}},
      {.name = "swin-tiles-qv",
       .summary = "the same tiles, running along N first, as Wq and Wv have them",
       .axes = {"k:* register:2 t:4 byte:4", "n:* right:2 g:8"},
       .order = {"k n g t right register byte"}},
      {.name = "swin-bias",
       .summary = "its relative bias: [query, key] as two accumulator fragments",
       .axes = {"bottom:2 g:8", "right:2 t:4 half:2"},
       .order = {"g t", "right bottom half"}},
      {.name = "mma-m16n8k32-a",
       .summary = "mma.sync A of 8-bit values: [M, K] as [lane, element]",
       .axes = {"bottom:2 g:8", "right:2 t:4 byte:4"},
       .order = {"g t", "right bottom byte"}},
      {.name = "mma-m16n8k32-b",
       .summary = "mma.sync B of 8-bit values: [K, N] as [lane, element]",
       .axes = {"register:2 t:4 byte:4", "g:8"},
       .order = {"g t", "register byte"}},
      {.name = "mma-m16n8k16-a",
       .summary = "mma.sync A of 16-bit values: [M, K] as [lane, element]",
       .axes = {"bottom:2 g:8", "right:2 t:4 half:2"},
       .order = {"g t", "right bottom half"}},
      {.name = "mma-m16n8k16-b",
       .summary = "mma.sync B of 16-bit values: [K, N] as [lane, element]",
       .axes = {"register:2 t:4 half:2", "g:8"},
       .order = {"g t", "register half"}},
      {.name = "mma-m16n8-c",
       .summary = "mma.sync C and D of both: [M, N] as [lane, element]",
       .axes = {"bottom:2 g:8", "t:4 half:2"},
       .order = {"g t", "bottom half"}},
  };
}

}  // namespace

std::span<const Layout> builtin_layouts() {
  static const std::vector<Layout> layouts = make_builtin_layouts();
  return layouts;
}

const Layout* find_builtin_layout(std::string_view name) {
  const std::span<const Layout> layouts = builtin_layouts();
  const auto found = std::ranges::find(layouts, name, &Layout::name);
  return found == layouts.end() ? nullptr : &*found;
}

const Layout& builtin_layout(std::string_view name) {
  if (const Layout* found = find_builtin_layout(name)) return *found;
  std::vector<std::string_view> names;
  for (const Layout& layout : builtin_layouts()) names.push_back(layout.name);
  fail("there is no layout named {}. Give a .toml file, or one of {}.", quote(name), join(names, ", "));
}

}  // namespace ulpscope
