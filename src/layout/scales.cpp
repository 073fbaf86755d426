#include "layout/scales.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace ulpscope {
namespace {

constexpr int64_t kTailBytes = 32;
constexpr int64_t kBlockCodeBytes = kScaleBlock / 4;
constexpr int64_t kBase3Bytes = 52;
constexpr std::array<int, 5> kPowersOf3 = {1, 3, 9, 27, 81};

int64_t stored_code_bytes(LayoutScale kind) { return kind == LayoutScale::block ? kBlockCodeBytes : kBase3Bytes; }

struct Base3Place {
  int byte;
  int digit;  // The most significant is 0.
};

// Three runs of bytes hold 160, 80 and 16 values. That is no mixed-radix number, so digits cannot describe it.
Base3Place base3_place(int value) {
  if (value < 160) return {value % 32, value / 32};
  if (value < 240) return {32 + (value - 160) % 16, (value - 160) / 16};
  return {48 + (value - 240) % 4, (value - 240) / 4};
}

// A byte holds its five digits as a fraction of 256, rounded up, so that reading a digit needs no division.
void encode_base3(const uint8_t* codes, uint8_t* stored) {
  std::array<int, kBase3Bytes> numbers = {};
  for (int i = 0; i < kScaleBlock; ++i) {
    const auto [byte, digit] = base3_place(i);
    numbers[byte] += (codes[i / 4] >> (2 * (i % 4)) & 3) * kPowersOf3[4 - digit];
  }
  for (int byte = 0; byte < kBase3Bytes; ++byte) stored[byte] = (256 * numbers[byte] + 242) / 243;
}

void decode_base3(const uint8_t* stored, uint8_t* zeroed_codes) {
  for (int i = 0; i < kScaleBlock; ++i) {
    const auto [byte, digit] = base3_place(i);
    zeroed_codes[i / 4] |= (stored[byte] * kPowersOf3[digit] % 256 * 3 >> 8) << (2 * (i % 4));
  }
}

float storable_scale(LayoutScale kind, double scale) {
  const Format format = kind == LayoutScale::tail ? Format::f32 : Format::f16;
  const auto stored = static_cast<float>(round_to(scale, format));
  if (!std::isfinite(stored)) fail("the scale {} does not fit the {} that holds it.", scale, name_of(format));
  return stored;
}

}  // namespace

ScaledValues extract_scales(LayoutScale kind, const Tensor& plain, double factor) {
  const bool divides = is_float(plain.format());
  if (kind == LayoutScale::tail && !divides) return {plain, {storable_scale(kind, factor)}};
  ScaledValues result = {plain};
  std::vector<float> block(kind == LayoutScale::tail ? plain.size() : kScaleBlock);
  std::vector<int8_t> ternary;
  for (int64_t first = 0; first < plain.size(); first += std::ssize(block)) {
    plain.read(first, block);
    float largest = 0;
    for (const float value : block) {
      if (!std::isfinite(value)) fail("it holds the value {}, which no scale and code can stand for.", value);
      largest = std::max(largest, std::abs(value));
    }
    result.scales.push_back(storable_scale(kind, factor * (divides ? largest : std::min(largest, 1.0F))));
    if (!divides) continue;
    // ggml multiplies by the reciprocal in f32, which decides the values near a half.
    const float reciprocal = std::isnormal(largest) ? 1 / largest : 0;
    const float stored = storable_scale(kind, largest);
    for (const float value : block) {
      ternary.push_back(static_cast<int8_t>(std::round(value * reciprocal)));
      result.rounded += ternary.back() * stored != value ? 1 : 0;
    }
  }
  require(kind != LayoutScale::tail || result.rounded == 0,
          "{} values would be lost: they are neither 0 nor of the largest magnitude. Quantise the tensor first.",
          result.rounded);
  if (divides) result.values = {Format::i8, plain.shape(), Bytes::adopt(std::move(ternary))};
  return result;
}

Tensor apply_scales(const Tensor& values, const std::vector<float>& scales) {
  std::vector<float> products(values.size());
  values.read(0, products);
  const size_t group_size = products.size() / scales.size();
  for (size_t group = 0; group < scales.size(); ++group) {
    for (float& product : std::span(products).subspan(group * group_size, group_size)) product *= scales[group];
  }
  return {Format::f32, values.shape(), Bytes::adopt(std::move(products))};
}

int64_t size_with_scales(LayoutScale kind, int64_t code_bytes) {
  if (kind == LayoutScale::none) return code_bytes;
  if (kind == LayoutScale::tail) return code_bytes + kTailBytes;
  return code_bytes / kBlockCodeBytes * (stored_code_bytes(kind) + 2);
}

Bytes attach_scales(LayoutScale kind, const ScaledCodes& parts) {
  if (kind == LayoutScale::none) return parts.codes;
  const auto* codes = reinterpret_cast<const uint8_t*>(parts.codes.data());
  std::vector<uint8_t> stored(size_with_scales(kind, std::ssize(parts.codes)));
  if (kind == LayoutScale::tail) {
    std::memcpy(std::copy_n(codes, parts.codes.size(), stored.data()), parts.scales.data(), sizeof(float));
    return Bytes::adopt(std::move(stored));
  }
  uint8_t* block = stored.data();
  for (const float scale : parts.scales) {
    if (kind == LayoutScale::block) {
      std::copy_n(codes, kBlockCodeBytes, block);
    } else {
      encode_base3(codes, block);
    }
    const auto half = static_cast<uint16_t>(encode(scale, Format::f16));
    std::memcpy(block + stored_code_bytes(kind), &half, sizeof(half));
    block += stored_code_bytes(kind) + sizeof(half);
    codes += kBlockCodeBytes;
  }
  return Bytes::adopt(std::move(stored));
}

ScaledCodes detach_scales(LayoutScale kind, const Bytes& stored) {
  if (kind == LayoutScale::none) return {stored};
  if (kind == LayoutScale::tail) {
    const size_t size = stored.size() - kTailBytes;
    return {stored.slice(0, size), {load_unaligned<float>(stored.data() + size)}};
  }
  const int64_t step = size_with_scales(kind, kBlockCodeBytes);
  std::vector<float> scales(stored.size() / step);
  std::vector<uint8_t> codes(scales.size() * kBlockCodeBytes);
  for (size_t i = 0; i < scales.size(); ++i) {
    const auto* block = reinterpret_cast<const uint8_t*>(stored.data()) + i * step;
    if (kind == LayoutScale::block) {
      std::copy_n(block, kBlockCodeBytes, &codes[i * kBlockCodeBytes]);
    } else {
      decode_base3(block, &codes[i * kBlockCodeBytes]);
    }
    scales[i] = static_cast<float>(decode(load_unaligned<uint16_t>(block + stored_code_bytes(kind)), Format::f16));
  }
  return {Bytes::adopt(std::move(codes)), std::move(scales)};
}

}  // namespace ulpscope
