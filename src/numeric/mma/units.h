#pragma once

// GPU matrix units as data. docs/matrix-units.md states each rule and its sources.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "numeric/format.h"

namespace ulpscope {

// How a block of products and the accumulator become the next accumulator.
enum class BlockRule : uint8_t {
  aligned,  // NVIDIA: every term is cut at a fixed distance below the largest exponent.
  widened,  // NVIDIA's fp8 on the f16 path: two aligned blocks from zero, then an IEEE addition.
  grouped,  // NVIDIA's fp4: exact sums of 16 products are scaled, then aligned.
  exact,    // The exact sum, rounded once.
  cdna2,
  cdna3,
  rdna3,
  rdna4,
  fma,  // An IEEE fused multiply-add.
};

constexpr bool is_rdna(BlockRule rule) { return rule == BlockRule::rdna3 || rule == BlockRule::rdna4; }

enum class Confirmation : uint8_t {
  hardware,  // The rule reproduces results that were captured on a card.
  model,     // It follows a published model, with no capture to check it against.
  ideal,     // No card is claimed to compute this.
};

// One scale for each `block` consecutive values of k, in each row of A and each column of B.
struct BlockScales {
  Format format = Format::e8m0;
  int block = 32;

  bool operator==(const BlockScales&) const = default;
};

// How a unit multiplies and accumulates one family of operand formats.
struct Datapath {
  // A and B may have different formats from this list only if they are 8 bits wide or narrower.
  std::span<const Format> operands;
  BlockRule rule;
  // How many products share one rounding.
  int block;
  // For NVIDIA's rules, `kept_bits` is how many fraction bits a term keeps below the block's exponent. The floors are
  // the least that this exponent can be, with f32 and with f16 results.
  int kept_bits = 0;
  int floor_f32 = 0;
  int floor_f16 = 0;
  // Whether it can accumulate in f16 as well as in f32.
  bool has_f16_result = false;
  std::optional<BlockScales> scales;
  // RDNA4 in wave32 takes the third of each four blocks before the second.
  bool swaps_middle_blocks = false;
  Confirmation evidence = Confirmation::model;
  // Says what the hardware captures cover, if they do not cover all of the rule.
  std::string_view caveat;
};

constexpr Format full_result(const Datapath& path) {
  return path.operands[0] == Format::f64 ? Format::f64 : Format::f32;
}

// Returns K padded to a whole block, or to four whole blocks if the unit takes them out of order.
constexpr int64_t padded_length(const Datapath& path, int64_t length) {
  const int64_t step = path.swaps_middle_blocks ? 4 * path.block : path.block;
  return (length + step - 1) / step * step;
}

// The k of the product that a unit takes at `position`.
constexpr int64_t k_at(const Datapath& path, int64_t position) {
  if (!path.swaps_middle_blocks) return position;
  const int64_t quarter = position / path.block % 4;
  return position + (quarter == 1 ? path.block : 0) - (quarter == 2 ? path.block : 0);
}

struct MatrixUnit {
  std::string_view name;
  std::string_view cards;
  std::span<const Datapath> datapaths;
};

std::span<const MatrixUnit> matrix_units();
// An unknown name throws with the list of known ones.
const MatrixUnit& parse_unit(std::string_view name);

// The formats of one multiply-accumulate, D = A B + C.
struct MmaFormats {
  Format a = Format::f16;
  Format b = Format::f16;
  Format result = Format::f32;  // C and D have this format.
  std::optional<BlockScales> scales;
  // Whether e2m1 operands are padded to bytes (kind mxf8f6f4). They then take the datapath of scaled fp8.
  bool padded = false;
};

// A multiply-accumulate's formats, with the datapath of the unit that computes it.
struct Mma : MmaFormats {
  const Datapath* path = nullptr;
};

std::optional<Mma> find_mma(const MatrixUnit& unit, const MmaFormats& formats);
// Like find_mma, but formats that the unit lacks throw with the list of those it has.
Mma select_mma(const MatrixUnit& unit, const MmaFormats& formats);

// A name that the industry gives to elements with block scales.
struct BlockFormat {
  std::string_view name;
  Format element;
  BlockScales scales;
};

// Takes "mxfp8", "nvfp4" and the like, in any case.
const BlockFormat* find_block_format(std::string_view name);

// Describes the operands, as in "f16", "e5m2 x e4m3" or "e2m1 with an e4m3 scale per 16".
std::string operands_text(const MmaFormats& formats);

}  // namespace ulpscope
