#include "layout/codes.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/parallel.h"
#include "layout/digits.h"
#include "layout/scales.h"

namespace ulpscope {
namespace {

constexpr int kByteValues = 256;
constexpr int64_t kCodesPerTask = 1 << 15;

struct Misfits {
  int64_t count = 0;
  int64_t first = 0;
  double first_value = 0;
};

[[noreturn]] void refuse_misfits(const Layout& layout, const Tensor& values, std::span<const Misfits> parts) {
  const Misfits& first = *std::ranges::find_if(parts, [](const Misfits& part) { return part.count > 0; });
  int64_t count = 0;
  for (const Misfits& part : parts) count += part.count;
  const auto [low, high] = value_range(layout);
  fail("{} value{} would be lost: {} holds whole numbers from {} to {}, and the value at {} is {}. {}", count,
       count == 1 ? "" : "s", layout.name, low, high, shape_text(unravel(first.first, values.shape())),
       first.first_value, is_float(values.format()) ? "Quantise the tensor first." : "Is an offset added twice?");
}

void compute_codes(const Layout& layout, const Tensor& values, std::span<uint8_t> codes) {
  const IntegerRange range = value_range(layout);
  std::vector<Misfits> misfits((values.size() + kCodesPerTask - 1) / kCodesPerTask);
  parallel_for(values.size(), kCodesPerTask, [&](int64_t begin, int64_t end) {
    std::vector<double> part(end - begin);
    values.read(begin, part);
    Misfits& found = misfits[begin / kCodesPerTask];
    for (int64_t i = begin; i < end; ++i) {
      const double value = part[i - begin];
      if (range.holds(value)) {
        codes[i] = code_of(layout, static_cast<int>(value));
      } else if (found.count++ == 0) {
        found = {1, i, value};
      }
    }
  });
  if (std::ranges::any_of(misfits, &Misfits::count)) refuse_misfits(layout, values, misfits);
}

// Finds the codes of values of one byte, through a table. Returns whether all had a code.
bool look_up_codes(const Layout& layout, const Tensor& values, std::span<uint8_t> codes) {
  constexpr int kNoCode = kByteValues;
  std::array<int, kByteValues> table;
  for (int byte = 0; byte < kByteValues; ++byte) {
    const double value = decode(byte, values.format());
    table[byte] = value_range(layout).holds(value) ? code_of(layout, static_cast<int>(value)) : kNoCode;
  }
  int all_codes = 0;
  const Bytes bytes = values.codes();
  uint8_t* code = codes.data();
  for (const std::byte byte : bytes.span()) {
    all_codes |= table[static_cast<size_t>(byte)];
    *code++ = table[static_cast<size_t>(byte)];
  }
  return all_codes < kNoCode;
}

// A group of eight codes takes 8 bytes when split, and `bits` bytes when joined. Groups are written in order as whole
// words, so each overwrites the zeros that the group before it left past its end. `change` ignores whatever is past the
// end of its group.
template <typename Change>
void transform_groups(std::span<const std::byte> from, size_t from_step, std::span<std::byte> to, size_t to_step,
                      Change change) {
  constexpr size_t kWord = sizeof(uint64_t);
  for (size_t i = 0, j = 0; i < from.size() && j < to.size(); i += from_step, j += to_step) {
    if (i + kWord <= from.size() && j + kWord <= to.size()) {
      const uint64_t word = change(load_unaligned<uint64_t>(&from[i]));
      std::memcpy(&to[j], &word, kWord);
    } else {
      uint64_t word = 0;
      std::memcpy(&word, &from[i], std::min(kWord, from.size() - i));
      word = change(word);
      std::memcpy(&to[j], &word, std::min(kWord, to.size() - j));
    }
  }
}

}  // namespace

void check_codes(const Layout& layout) {
  const FormatInfo& word = info(layout.word);
  require(!is_float(layout.word) && word.bits == 8 * word.bytes,
          "the packed words must be integers of 8 to 64 bits, not {}.", word.name);
  require(!layout.is_signed || layout.levels == 0, "levels cannot be used with signed codes.");
  if (layout.scale == LayoutScale::none) return;
  require(layout.bits == 2 && layout.offset == 1 && layout.levels == 3 && word.bytes == 1 && !layout.order.empty(),
          "a layout with a scale is ternary: it needs an order, bits = 2, offset = 1, levels = 3 and words of a byte.");
  require(
      layout.scale == LayoutScale::tail || (layout.order.size() == 1 && tile_shape(layout).back() % kScaleBlock == 0),
      "block scales need a single order, and tiles whose last axis is a multiple of {}.", kScaleBlock);
}

IntegerRange value_range(const Layout& layout) {
  const int count = layout.levels > 0 ? layout.levels : 1 << layout.bits;
  const int low = (layout.is_signed ? -count / 2 : 0) - layout.offset;
  return {low, low + count - 1};
}

Format value_format(const Layout& layout) {
  const int low = value_range(layout).low;
  const int high = low + (1 << layout.bits) - 1;
  if (low >= 0 && high <= UINT8_MAX) return Format::u8;
  return low >= INT8_MIN && high <= INT8_MAX ? Format::i8 : Format::i16;
}

int value_of(const Layout& layout, uint8_t code) {
  const bool is_negative = layout.is_signed && code >> (layout.bits - 1) != 0;
  return code - (is_negative ? 1 << layout.bits : 0) - layout.offset;
}

uint8_t filler_code(const Layout& layout) {
  return layout.padding.value_or(value_range(layout).holds(0) ? code_of(layout, 0) : 0);
}

Tensor values_to_codes(const Layout& layout, const Tensor& values) {
  std::vector<uint8_t> codes(values.size());
  if (bytes_of(values.format()) > 1 || !look_up_codes(layout, values, codes)) compute_codes(layout, values, codes);
  return {Format::u8, values.shape(), Bytes::adopt(std::move(codes))};
}

Tensor codes_to_values(const Layout& layout, const Tensor& codes) {
  const Format format = value_format(layout);
  const Bytes bytes = codes.codes();
  const auto convert = [&]<typename T>(std::vector<T> values) {
    std::array<T, kByteValues> table;
    for (int code = 0; code < kByteValues; ++code) table[code] = value_of(layout, code);
    std::ranges::transform(bytes.span(), values.data(),
                           [&](std::byte code) { return table[static_cast<size_t>(code)]; });
    return Tensor(format, codes.shape(), Bytes::adopt(std::move(values)));
  };
  return format == Format::i16 ? convert(std::vector<int16_t>(bytes.size()))
                               : convert(std::vector<uint8_t>(bytes.size()));
}

Bytes join_codes(const Bytes& codes, int bits, int64_t byte_count) {
  std::vector<std::byte> bytes(byte_count);
  transform_groups(codes.span(), 8, bytes, bits, [bits](uint64_t spread) {
    uint64_t joined = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) joined |= (spread >> (8 * i) & 0xFF) << (i * bits);
    return joined;
  });
  return Bytes::adopt(std::move(bytes));
}

Bytes split_codes(const Bytes& bytes, int bits) {
  std::vector<std::byte> codes(bytes.size() * 8 / bits);
  transform_groups(bytes.span(), bits, codes, 8, [bits, mask = (1U << bits) - 1](uint64_t joined) {
    uint64_t spread = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) spread |= (joined >> (i * bits) & mask) << (8 * i);
    return spread;
  });
  return Bytes::adopt(std::move(codes));
}

}  // namespace ulpscope
