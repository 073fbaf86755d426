#include "io/ggml_blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "io/ggml_lattices.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

constexpr int kSuperBlock = 256;

float half_at(const uint8_t* address) {
  return static_cast<float>(decode(load_unaligned<uint16_t>(address), Format::f16));
}

// ggml packs for SIMD: each run of kRun bytes holds kRun codes in its lowest bits, the next kRun codes in the bits
// above, and so on.
template <int kBits, int kRun, int kCount>
std::array<uint8_t, kCount> unpack(const uint8_t* bytes) {
  constexpr int kPerByte = 8 / kBits;
  std::array<uint8_t, kCount> codes;
  for (int run = 0; run < kCount / kRun; ++run) {
    for (int i = 0; i < kRun; ++i) {
      codes[run * kRun + i] = (bytes[run / kPerByte * kRun + i] >> (run % kPerByte * kBits)) & ((1 << kBits) - 1);
    }
  }
  return codes;
}

template <size_t kCount>
std::array<uint8_t, kCount> with_high_bits(std::array<uint8_t, kCount> low, const std::array<uint8_t, kCount>& high,
                                           int shift) {
  for (size_t i = 0; i < kCount; ++i) low[i] |= high[i] << shift;
  return low;
}

// A group of codes becomes values by `scale`, `scale_and_shift` or `look_up`.
template <int kCount, typename Code>
void scale(const Code* __restrict codes, int zero, float step, float* __restrict values) {
  for (int i = 0; i < kCount; ++i) values[i] = step * static_cast<float>(codes[i] - zero);
}

template <int kCount>
void scale_and_shift(const uint8_t* __restrict codes, float step, float minimum, float* __restrict values) {
  for (int i = 0; i < kCount; ++i) values[i] = step * static_cast<float>(codes[i]) + minimum;
}

using Levels = std::array<int8_t, 16>;

template <int kCount>
void look_up(const uint8_t* nibbles, const Levels& levels, float step, float* values) {
  const auto codes = unpack<4, kCount / 2, kCount>(nibbles);
  for (int i = 0; i < kCount; ++i) values[i] = step * static_cast<float>(levels[codes[i]]);
}

// Twice the values of e2m1, with +0 for -0.
constexpr Levels kDoubledE2m1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
constexpr Levels kNonLinear = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

// The comment on each type lists a block's fields in order, each followed by its size in bytes. As in ggml, d is an f16
// step and m an f16 minimum.

// d 2, codes 16
void q4_0(const uint8_t* block, float* values) {
  scale<32>(unpack<4, 16, 32>(block + 2).data(), 8, half_at(block), values);
}

// d 2, m 2, codes 16
void q4_1(const uint8_t* block, float* values) {
  scale_and_shift<32>(unpack<4, 16, 32>(block + 4).data(), half_at(block), half_at(block + 2), values);
}

// fifth bits 4, low bits 16
std::array<uint8_t, 32> five_bit_codes(const uint8_t* bytes) {
  return with_high_bits(unpack<4, 16, 32>(bytes + 4), unpack<1, 1, 32>(bytes), 4);
}

// d 2, codes 20
void q5_0(const uint8_t* block, float* values) {
  scale<32>(five_bit_codes(block + 2).data(), 16, half_at(block), values);
}

// d 2, m 2, codes 20
void q5_1(const uint8_t* block, float* values) {
  scale_and_shift<32>(five_bit_codes(block + 4).data(), half_at(block), half_at(block + 2), values);
}

// d 2, codes 32
void q8_0(const uint8_t* block, float* values) {
  scale<32>(reinterpret_cast<const int8_t*>(block + 2), 0, half_at(block), values);
}

// 4-bit scale and minimum of each group 16, codes 64, d 2, m 2
void q2_k(const uint8_t* block, float* values) {
  const auto codes = unpack<2, 32, kSuperBlock>(block + 16);
  const float d = half_at(block + 80);
  const float m = half_at(block + 82);
  for (int group = 0; group < 16; ++group) {
    scale_and_shift<16>(&codes[16 * group], d * (block[group] & 15), -(m * (block[group] >> 4)), values + 16 * group);
  }
}

// third bits 32, low bits 64, 6-bit scales 8 + 4, d 2
void q3_k(const uint8_t* block, float* values) {
  const auto codes = with_high_bits(unpack<2, 32, kSuperBlock>(block + 32), unpack<1, 32, kSuperBlock>(block), 2);
  const auto scales = with_high_bits(unpack<4, 8, 16>(block + 96), unpack<2, 4, 16>(block + 104), 4);
  const float d = half_at(block + 108);
  for (int group = 0; group < 16; ++group)
    scale<16>(&codes[16 * group], 4, d * (scales[group] - 32), values + 16 * group);
}

// d 2, m 2, 6-bit scales and minimums 12. Those of groups 0 to 3 are the low bits of the first eight bytes. Those of
// groups 4 to 7 are the nibbles of the last four, under the top bits of the first eight.
void scale_eight_groups(const uint8_t* block, const std::array<uint8_t, kSuperBlock>& codes, float* values) {
  const float d = half_at(block);
  const float m = half_at(block + 2);
  for (int group = 0; group < 8; ++group) {
    const uint8_t* packed = block + 4 + group % 4;
    const int step = group < 4 ? packed[0] & 63 : (packed[8] & 15) | (packed[0] >> 6 << 4);
    const int minimum = group < 4 ? packed[4] & 63 : (packed[8] >> 4) | (packed[4] >> 6 << 4);
    scale_and_shift<32>(&codes[32 * group], d * step, -(m * minimum), values + 32 * group);
  }
}

// scales 16, codes 128
void q4_k(const uint8_t* block, float* values) {
  scale_eight_groups(block, unpack<4, 32, kSuperBlock>(block + 16), values);
}

// scales 16, fifth bits 32, low bits 128
void q5_k(const uint8_t* block, float* values) {
  scale_eight_groups(
      block, with_high_bits(unpack<4, 32, kSuperBlock>(block + 48), unpack<1, 32, kSuperBlock>(block + 16), 4), values);
}

// low bits 128, high bits 64, signed scales 16, d 2
void q6_k(const uint8_t* block, float* values) {
  const auto codes = with_high_bits(unpack<4, 64, kSuperBlock>(block), unpack<2, 32, kSuperBlock>(block + 128), 4);
  const float d = half_at(block + 208);
  for (int group = 0; group < 16; ++group) {
    scale<16>(&codes[16 * group], 32, d * static_cast<int8_t>(block[192 + group]), values + 16 * group);
  }
}

// an f32 step 4, codes 256, sums of the groups 32
void q8_k(const uint8_t* block, float* values) {
  scale<kSuperBlock>(reinterpret_cast<const int8_t*>(block + 4), 0, load_unaligned<float>(block), values);
}

// d 2, codes 16
void iq4_nl(const uint8_t* block, float* values) { look_up<32>(block + 2, kNonLinear, half_at(block), values); }

// d 2, 6-bit scales 2 + 4, codes 128
void iq4_xs(const uint8_t* block, float* values) {
  const auto scales = with_high_bits(unpack<4, 1, 8>(block + 4), unpack<2, 1, 8>(block + 2), 4);
  const float d = half_at(block);
  for (int group = 0; group < 8; ++group)
    look_up<32>(block + 8 + 16 * group, kNonLinear, d * (scales[group] - 32), values + 32 * group);
}

// runs of 32, 16 and 4 bytes, d 2. A byte is a fraction of 256 whose base-3 digits are codes, the first one highest.
void tq1_0(const uint8_t* block, float* values) {
  struct TernaryRun {
    int bytes;
    int digits;
  };
  const float d = half_at(block + 52);
  for (const TernaryRun run : {TernaryRun{32, 5}, TernaryRun{16, 5}, TernaryRun{4, 4}}) {
    for (int digit = 0, power = 1; digit < run.digits; ++digit, power *= 3) {
      for (int i = 0; i < run.bytes; ++i) *values++ = d * ((block[i] * power % 256 * 3 >> 8) - 1);
    }
    block += run.bytes;
  }
}

// codes 64, d 2
void tq2_0(const uint8_t* block, float* values) {
  scale<kSuperBlock>(unpack<2, 32, kSuperBlock>(block).data(), 1, half_at(block + 64), values);
}

// an e8m0 step 1, codes 16. ggml takes 255 for one more power of two, not for NaN.
void mxfp4(const uint8_t* block, float* values) {
  look_up<32>(block + 1, kDoubledE2m1, std::ldexp(1.0F, block[0] - 128), values);
}

// e4m3 steps 4, codes 32. ggml takes a step's code for NaN as zero, and ignores its sign.
void nvfp4(const uint8_t* block, float* values) {
  for (int group = 0; group < 4; ++group) {
    const double step = block[group] == 0x7F            ? 0
                        : (block[group] & 0x7F) == 0x7F ? 480
                                                        : decode(block[group] & 0x7F, Format::e4m3);
    look_up<16>(block + 4 + 8 * group, kDoubledE2m1, static_cast<float>(step / 2), values + 16 * group);
  }
}

// The IQ types look up runs of four or eight magnitudes in a code book. Bit i of `signs` negates value i.
template <int kCount>
void place_point(Lattice lattice, unsigned code, float step, unsigned signs, float* values) {
  const auto& point = points_of(lattice)[code];
  for (int i = 0; i < kCount; ++i)
    values[i] = step * static_cast<float>(point[i]) * ((signs >> i & 1) != 0 ? -1.0F : 1.0F);
}

// Seven signs are stored, and the eighth makes the number of negative ones even.
unsigned even_signs(unsigned bits) { return (bits & 127) | (std::popcount(bits & 127) & 1) << 7; }

unsigned nibble_at(const uint8_t* bytes, int index) { return bytes[index / 2] >> index % 2 * 4 & 15; }

float iq2_step(const uint8_t* block, unsigned code) {
  return half_at(block) * (0.5F + static_cast<float>(code)) * 0.25F;
}

// d 2, and for each 32 values: codes 4, and a word of four times 7 signs under a 4-bit scale
void iq2_xxs(const uint8_t* block, float* values) {
  for (int run = 0; run < 32; ++run) {
    const uint8_t* group = block + 2 + run / 4 * 8;
    const auto word = load_unaligned<uint32_t>(group + 4);
    place_point<8>(Lattice::iq2_xxs, group[run % 4], iq2_step(block, word >> 28), even_signs(word >> run % 4 * 7),
                   values + 8 * run);
  }
}

// d 2, 9-bit codes under 7 signs 64, 4-bit scales 8
void iq2_xs(const uint8_t* block, float* values) {
  for (int run = 0; run < 32; ++run) {
    const unsigned word = load_unaligned<uint16_t>(block + 2 + 2 * run);
    place_point<8>(Lattice::iq2_xs, word & 511, iq2_step(block, nibble_at(block + 66, run / 2)), even_signs(word >> 9),
                   values + 8 * run);
  }
}

// d 2, low bits of the codes 32, signs 32, their two high bits 8, 4-bit scales 8
void iq2_s(const uint8_t* block, float* values) {
  const auto high = unpack<2, 1, 32>(block + 66);
  for (int run = 0; run < 32; ++run) {
    place_point<8>(Lattice::iq2_s, block[2 + run] | high[run] << 8, iq2_step(block, nibble_at(block + 74, run / 2)),
                   block[34 + run], values + 8 * run);
  }
}

// d 2, codes 64, and for each 32 values a word as in IQ2_XXS
void iq3_xxs(const uint8_t* block, float* values) {
  for (int run = 0; run < 64; ++run) {
    const auto word = load_unaligned<uint32_t>(block + 66 + run / 8 * 4);
    const unsigned signs = even_signs(word >> run % 8 / 2 * 7) >> run % 2 * 4;
    place_point<4>(Lattice::iq3_xxs, block[2 + run], 2 * iq2_step(block, word >> 28), signs, values + 4 * run);
  }
}

// d 2, low bits of the codes 64, their high bits 8, signs 32, 4-bit scales 4
void iq3_s(const uint8_t* block, float* values) {
  const auto high = unpack<1, 1, 64>(block + 66);
  for (int run = 0; run < 64; ++run) {
    const float step = half_at(block) * static_cast<float>(1 + 2 * nibble_at(block + 106, run / 8));
    place_point<4>(Lattice::iq3_s, block[2 + run] | high[run] << 8, step, nibble_at(block + 74, run), values + 4 * run);
  }
}

// The ternary points of IQ1 are moved by an eighth, up or down.
void place_ternary(unsigned code, float d, unsigned scale, bool is_lowered, float* values) {
  const float step = d * static_cast<float>(2 * scale + 1);
  for (const int8_t level : points_of(Lattice::iq1)[code])
    *values++ = step * (static_cast<float>(level) + (is_lowered ? -0.125F : 0.125F));
}

// d 2, low bits of the codes 32, and for each 32 values a word of four times 3 high bits, a 3-bit scale and the
// direction
void iq1_s(const uint8_t* block, float* values) {
  for (int run = 0; run < 32; ++run) {
    const unsigned word = load_unaligned<uint16_t>(block + 34 + run / 4 * 2);
    place_ternary(block[2 + run] | (word >> run % 4 * 3 & 7) << 8, half_at(block), word >> 12 & 7, word >> 15 != 0,
                  values + 8 * run);
  }
}

// low bits of the codes 32, 3 high bits under the direction 16, and four words of four 3-bit scales under a nibble of d
void iq1_m(const uint8_t* block, float* values) {
  const auto word = [&](int index) -> unsigned { return load_unaligned<uint16_t>(block + 48 + 2 * index); };
  unsigned half = 0;
  for (int i = 0; i < 4; ++i) half |= word(i) >> 12 << 4 * i;
  const auto d = static_cast<float>(decode(half, Format::f16));
  for (int run = 0; run < 32; ++run) {
    const unsigned high = nibble_at(block + 32, run);
    place_ternary(block[run] | (high & 7) << 8, d, word(run / 8) >> run % 8 / 2 * 3 & 7, high >> 3 != 0,
                  values + 8 * run);
  }
}

constexpr GgmlBlockType kBlockTypes[] = {
    {2, "Q4_0", 32, 18, q4_0},
    {3, "Q4_1", 32, 20, q4_1},
    {6, "Q5_0", 32, 22, q5_0},
    {7, "Q5_1", 32, 24, q5_1},
    {8, "Q8_0", 32, 34, q8_0},
    {10, "Q2_K", kSuperBlock, 84, q2_k},
    {11, "Q3_K", kSuperBlock, 110, q3_k},
    {12, "Q4_K", kSuperBlock, 144, q4_k},
    {13, "Q5_K", kSuperBlock, 176, q5_k},
    {14, "Q6_K", kSuperBlock, 210, q6_k},
    {15, "Q8_K", kSuperBlock, 292, q8_k},
    {20, "IQ4_NL", 32, 18, iq4_nl},
    {23, "IQ4_XS", kSuperBlock, 136, iq4_xs},
    {34, "TQ1_0", kSuperBlock, 54, tq1_0},
    {35, "TQ2_0", kSuperBlock, 66, tq2_0},
    {39, "MXFP4", 32, 17, mxfp4},
    {40, "NVFP4", 64, 36, nvfp4},
    {16, "IQ2_XXS", kSuperBlock, 66, iq2_xxs},
    {17, "IQ2_XS", kSuperBlock, 74, iq2_xs},
    {22, "IQ2_S", kSuperBlock, 82, iq2_s},
    {18, "IQ3_XXS", kSuperBlock, 98, iq3_xxs},
    {21, "IQ3_S", kSuperBlock, 110, iq3_s},
    {19, "IQ1_S", kSuperBlock, 50, iq1_s},
    {29, "IQ1_M", kSuperBlock, 56, iq1_m},
    {9, "Q8_1"},
    {36, "I2_S"},
    {41, "Q1_0"},
};

class GgmlEncoding : public Encoding {
 public:
  GgmlEncoding(const GgmlBlockType& type, Bytes data) : type_(type), data_(std::move(data)) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const auto* block = reinterpret_cast<const uint8_t*>(data_.data()) + first / type_.values * type_.bytes;
    std::array<float, kSuperBlock> values;
    for (int64_t skipped = first % type_.values; count > 0; skipped = 0, block += type_.bytes) {
      type_.dequantise(block, values.data());
      const int64_t taken = std::min(count, type_.values - skipped);
      std::memcpy(codes, &values[skipped], taken * sizeof(float));
      codes += taken * sizeof(float);
      count -= taken;
    }
  }

  std::string description() const override { return std::string(type_.name); }

 private:
  const GgmlBlockType& type_;
  Bytes data_;
};

}  // namespace

const GgmlBlockType* find_ggml_block_type(uint32_t id) {
  const auto* row = std::ranges::find(kBlockTypes, id, &GgmlBlockType::id);
  return row == std::end(kBlockTypes) ? nullptr : row;
}

std::string_view ggml_activations_for(const Tensor& weight) {
  const std::string name = weight.encoding() == nullptr ? "" : weight.encoding()->description();
  const auto* type = std::ranges::find(kBlockTypes, name, &GgmlBlockType::name);
  if (type == std::end(kBlockTypes)) return name_of(info(weight.format()).bits == 16 ? weight.format() : Format::f32);
  return type->values == kSuperBlock ? "q8_K" : "q8_0";
}

Tensor dequantised(const GgmlBlockType& type, Shape shape, const Bytes& data) {
  const int64_t row = shape.empty() ? 1 : shape.back();
  require(row % type.values == 0, "its rows of {} are not whole {} blocks of {}.", row, type.name, type.values);
  Bytes blocks = data.slice(0, element_count(shape) / type.values * type.bytes);
  return {Format::f32, std::move(shape), std::make_shared<GgmlEncoding>(type, std::move(blocks))};
}

}  // namespace ulpscope
