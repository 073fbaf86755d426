#include "numeric/mma/model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "numeric/mma/block_rules.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

constexpr int kF64Fraction = info(Format::f64).fraction_bits;

double f32_word(uint32_t word) { return decode_accumulator(word, Format::f32); }

uint64_t fraction_mask(Format format) { return (uint64_t{1} << info(format).fraction_bits) - 1; }

}  // namespace

double mma_dot(const Mma& mma, MmaVector a, MmaVector b, double c) {
  const Datapath& path = *mma.path;
  const int64_t length = std::ssize(a.values);
  std::array<Factors, kMaxBlock> block;
  for (int64_t start = 0; start < padded_length(path, length); start += path.block) {
    const int64_t first = k_at(path, start);
    const int64_t present = std::clamp<int64_t>(length - first, 0, path.block);
    for (int64_t i = 0; i < path.block; ++i) {
      const int64_t k = first + i;
      block[i] = i < present ? Factors{a.values[k], b.values[k]} : Factors{};
      if (mma.scales && i < present) {
        block[i].scale_a = a.scales[k / mma.scales->block];
        block[i].scale_b = b.scales[k / mma.scales->block];
      }
    }
    // On RDNA3, padding a block with products of zeros would change the result, so it gets only the real products.
    c = apply_block_rule(mma, std::span(block).first(path.rule == BlockRule::rdna3 ? present : path.block), c);
  }
  return c;
}

uint64_t encode_accumulator(double value, Format format) {
  const uint64_t payload = std::bit_cast<uint64_t>(value) >> (kF64Fraction - info(format).fraction_bits);
  return encode(value, format) | (std::isnan(value) ? payload & fraction_mask(format) : 0);
}

double decode_accumulator(uint64_t code, Format format) {
  const double value = decode(code, format);
  const uint64_t payload = (code & fraction_mask(format)) << (kF64Fraction - info(format).fraction_bits);
  return std::isnan(value) ? std::bit_cast<double>(std::bit_cast<uint64_t>(value) | payload) : value;
}

double nan_of(BlockRule rule) {
  const bool nvidia = rule == BlockRule::aligned || rule == BlockRule::widened || rule == BlockRule::grouped;
  return f32_word(nvidia ? 0x7FFFFFFF : 0xFFC00000);
}

double rdna_operand_nan() { return f32_word(0xFFC00A3D); }

bool nan_bits_are_known(BlockRule rule) {
  return rule != BlockRule::exact && rule != BlockRule::cdna2 && rule != BlockRule::fma;
}

}  // namespace ulpscope
