// Sixteen neighbours in a row make a word. Seen as four 32-bit lanes, lane g of their codes is the word's field g, at
// bit 2 g of each byte. A strip is a row of tiles.

#include "layout/w2a8_kernels.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/bytes.h"
#include "base/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layout/w2a8_kernels.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ulpscope::w2a8::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr int kOffset = 2;
constexpr int64_t kTileBytes = kTileRows * kTileColumns / 4;

// Returns the byte offset, within its strip, of the word that holds `column` of `row`.
constexpr int64_t word_at(int64_t row, int64_t column) {
  return kTileBytes * (column / 32) + 64 * (row / 8) + 32 * (column / 16 % 2) + 4 * (row % 8);
}

#if HWY_TARGET == HWY_SCALAR

bool pack_strip(const uint8_t* weights, int64_t columns, uint8_t* packed) {
  std::fill_n(packed, kTileRows * columns / 4, 0);
  uint8_t all_codes = 0;
  for (int64_t row = 0; row < kTileRows; ++row) {
    for (int64_t k = 0; k < columns; ++k) {
      const uint8_t code = weights[row * columns + k] + kOffset;
      packed[word_at(row, k) + k % 4] |= code << (k % 16 / 4 * 2);
      all_codes |= code;
    }
  }
  return all_codes < 4;
}

void unpack_strip(const uint8_t* packed, int64_t columns, uint8_t* weights) {
  for (int64_t row = 0; row < kTileRows; ++row) {
    for (int64_t k = 0; k < columns; ++k) {
      weights[row * columns + k] = (packed[word_at(row, k) + k % 4] >> (k % 16 / 4 * 2) & 3) - kOffset;
    }
  }
}

#else

// Four rows make one vector of words. Memory is the limit, so wider vectors would gain nothing.
using ByteTag = hn::Full128<uint8_t>;
using WordTag = hn::Full128<uint32_t>;
using PairTag = hn::Full128<uint64_t>;

bool pack_strip(const uint8_t* weights, int64_t columns, uint8_t* packed) {
  const ByteTag bytes;
  const WordTag words;
  const PairTag pairs;
  auto all_codes = hn::Zero(bytes);
  const auto load_codes = [&](const uint8_t* source) HWY_ATTR {
    const auto codes = hn::LoadU(bytes, source) + hn::Set(bytes, kOffset);
    all_codes |= codes;
    return hn::BitCast(words, codes);
  };
  // Returns the even fields of two rows' words, and then their odd fields, which are still two bits too low.
  const auto fold_rows = [&](const uint8_t* source) HWY_ATTR {
    const auto first = load_codes(source);
    const auto second = load_codes(source + columns);
    return hn::BitCast(
        pairs, hn::InterleaveLower(words, first, second) | hn::ShiftLeft<4>(hn::InterleaveUpper(words, first, second)));
  };
  for (int64_t row = 0; row < kTileRows; row += 4) {
    for (int64_t k = 0; k < columns; k += 16) {
      const auto upper = fold_rows(weights + row * columns + k);
      const auto lower = fold_rows(weights + (row + 2) * columns + k);
      const auto four_words =
          hn::InterleaveLower(pairs, upper, lower) | hn::ShiftLeft<2>(hn::InterleaveUpper(pairs, upper, lower));
      hn::StoreU(hn::BitCast(bytes, four_words), bytes, packed + word_at(row, k));
    }
  }
  return hn::AllTrue(bytes, all_codes < hn::Set(bytes, 4));
}

void unpack_strip(const uint8_t* packed, int64_t columns, uint8_t* weights) {
  const ByteTag bytes;
  const WordTag words;
  const PairTag pairs;
  const auto store_weights = [&](hn::Vec<PairTag> fields, uint8_t* target) HWY_ATTR {
    hn::StoreU((hn::BitCast(bytes, fields) & hn::Set(bytes, 3)) - hn::Set(bytes, kOffset), bytes, target);
  };
  // The lanes of `fields` hold fields 0 and 1 of one row, and then those of the next row.
  const auto unfold_rows = [&](hn::Vec<WordTag> fields, uint8_t* target) HWY_ATTR {
    const auto low = hn::BitCast(pairs, fields);
    const auto high = hn::ShiftRight<4>(low);
    store_weights(hn::InterleaveLower(pairs, low, high), target);
    store_weights(hn::InterleaveUpper(pairs, low, high), target + columns);
  };
  for (int64_t row = 0; row < kTileRows; row += 4) {
    for (int64_t k = 0; k < columns; k += 16) {
      const auto field0 = hn::BitCast(words, hn::LoadU(bytes, packed + word_at(row, k)));
      const auto field1 = hn::ShiftRight<2>(field0);
      unfold_rows(hn::InterleaveLower(words, field0, field1), weights + row * columns + k);
      unfold_rows(hn::InterleaveUpper(words, field0, field1), weights + (row + 2) * columns + k);
    }
  }
}

#endif

// multiply_strip adds codes times activations to the sums, from which the caller has taken the offset.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

// Each 32-bit lane is the word of one row, and sums that row.
using CodeTag = hn::ScalableTag<uint8_t>;
using PartialTag = hn::ScalableTag<int16_t>;
using SumTag = hn::ScalableTag<int32_t>;

constexpr int64_t kPrefetchDistance = 2048;

hn::Vec<CodeTag> load_words(const uint8_t* top) {
#if HWY_TARGET == HWY_AVX2
  return hn::LoadU(CodeTag(), top);
#else
  const hn::Half<CodeTag> eight_rows;
  return hn::Combine(CodeTag(), hn::LoadU(eight_rows, top + word_at(8, 0)), hn::LoadU(eight_rows, top));
#endif
}

// Multiplies each lane's four codes by the same four activations, and adds them in pairs. Highway has no product of
// bytes.
hn::Vec<PartialTag> multiply_field(hn::Vec<CodeTag> codes, const int8_t* activations) {
  const auto factors = hn::Set(SumTag(), load_unaligned<int32_t>(activations));
#if HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(codes.raw, factors.raw)};
#else
  return {_mm512_maddubs_epi16(codes.raw, factors.raw)};
#endif
}

// Adds `kColumns` columns to the sums. The odd fields are masked where they are, which saves two shifts of three and
// makes their products 4 times too large. Those of 64 columns still fit 16 bits: 8 * (2 * 12 * 128) = 24576.
template <int64_t kColumns>
HWY_INLINE hn::Vec<SumTag> add_columns(const uint8_t* words, const int8_t* activations, hn::Vec<SumTag> sums) {
  const CodeTag bytes;
  const PartialTag halves;
  const auto even_mask = hn::Set(bytes, 0x03);
  const auto odd_mask = hn::Set(bytes, 0x0C);
  auto even = hn::Zero(halves);
  auto odd = hn::Zero(halves);
#pragma GCC unroll 4
  for (int64_t k = 0; k < kColumns; k += 16) {
    hwy::Prefetch(words + kPrefetchDistance + 4 * k);
    const auto low = load_words(words + word_at(0, k));
    const auto high = hn::BitCast(bytes, hn::ShiftRight<4>(hn::BitCast(halves, low)));
    even += multiply_field(low & even_mask, activations + k) + multiply_field(high & even_mask, activations + k + 8);
    odd += multiply_field(low & odd_mask, activations + k + 4) + multiply_field(high & odd_mask, activations + k + 12);
  }
  auto unused = hn::Zero(SumTag());
  return hn::ReorderWidenMulAccumulate(SumTag(), even + hn::ShiftRight<2>(odd), hn::Set(halves, 1), sums, unused);
}

#if HWY_TARGET <= HWY_AVX3
// With VNNI, one instruction multiplies and adds. It takes four cycles, so each field of a tile has a sum of its own.
// The sums of kMaxColumns products fit 32 bits, even for the odd fields: 2^17 * (4 * 12 * 128) < 2^30.
[[gnu::target(HWY_TARGET_STR ",avx512vnni")]] void multiply_strip_with_vnni(const uint8_t* packed, int64_t columns,
                                                                            const int8_t* activations, int32_t* sums) {
  constexpr int kFields = kTileColumns / 4;
  const SumTag rows;
  hn::Vec<SumTag> totals[kFields];
  std::fill_n(totals, kFields, hn::Zero(rows));
  for (int64_t k = 0; k < columns; k += kTileColumns, packed += kTileBytes) {
    hwy::Prefetch(packed + kPrefetchDistance);
    hwy::Prefetch(packed + kPrefetchDistance + kTileBytes / 2);
#pragma GCC unroll 8
    for (int field = 0; field < kFields; ++field) {
      const auto words = hn::BitCast(rows, load_words(packed + word_at(0, 4 * field)));
      const auto codes =
          (field % 4 < 2 ? words : hn::ShiftRight<4>(words)) & hn::Set(rows, 0x03030303 << field % 2 * 2);
      const auto factors = hn::Set(rows, load_unaligned<int32_t>(activations + k + 4 * field));
      totals[field].raw = _mm512_dpbusd_epi32(totals[field].raw, codes.raw, factors.raw);
    }
  }
  auto total = hn::LoadU(rows, sums);
#pragma GCC unroll 4
  for (int field = 0; field < kFields; field += 2) total += totals[field] + hn::ShiftRight<2>(totals[field + 1]);
  hn::StoreU(total, rows, sums);
}
#endif

void multiply_strip(const uint8_t* packed, int64_t columns, const int8_t* activations, int32_t* sums) {
#if HWY_TARGET <= HWY_AVX3
  // A short strip gains nothing, and so the loop below is tested on such processors too.
  if (columns >= 256 && __builtin_cpu_supports("avx512vnni")) {
    return multiply_strip_with_vnni(packed, columns, activations, sums);
  }
#endif
  const SumTag rows;
  for (int64_t row = 0; row < kTileRows; row += hn::Lanes(rows)) {
    const uint8_t* words = packed + word_at(row, 0);
    auto totals = hn::LoadU(rows, sums + row);
    int64_t k = 0;
    for (; k + 64 <= columns; k += 64, words += 2 * kTileBytes)
      totals = add_columns<64>(words, activations + k, totals);
    if (k < columns) totals = add_columns<32>(words, activations + k, totals);
    hn::StoreU(totals, rows, sums + row);
  }
}

#else

void multiply_strip(const uint8_t* packed, int64_t columns, const int8_t* activations, int32_t* sums) {
  for (int64_t k = 0; k < columns; k += 16) {
    for (int64_t row = 0; row < kTileRows; ++row) {
      const uint8_t* word = packed + word_at(row, k);
      for (int i = 0; i < 16; ++i) sums[row] += (word[i % 4] >> (i / 4 * 2) & 3) * activations[k + i];
    }
  }
}

#endif

}  // namespace ulpscope::w2a8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope::w2a8 {

HWY_EXPORT(pack_strip);
HWY_EXPORT(unpack_strip);
HWY_EXPORT(multiply_strip);

namespace {

// Calls body(row) for the first row of each strip.
void for_each_strip(int64_t rows, int64_t columns, FunctionRef<void(int64_t)> body) {
  constexpr int64_t kWeightsPerTask = 1 << 20;
  const int64_t rows_per_task = kTileRows * std::max<int64_t>(1, kWeightsPerTask / (kTileRows * columns));
  parallel_for(rows, rows_per_task, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += kTileRows) body(row);
  });
}

}  // namespace

bool pack(const std::byte* weights, int64_t rows, int64_t columns, std::byte* packed) {
  const auto* source = reinterpret_cast<const uint8_t*>(weights);
  auto* target = reinterpret_cast<uint8_t*>(packed);
  std::atomic<bool> fits = true;
  for_each_strip(rows, columns, [&](int64_t row) {
    if (!HWY_DYNAMIC_DISPATCH(pack_strip)(source + row * columns, columns, target + row * columns / 4)) fits = false;
  });
  return fits;
}

void unpack(const std::byte* packed, int64_t rows, int64_t columns, std::byte* weights) {
  const auto* source = reinterpret_cast<const uint8_t*>(packed);
  auto* target = reinterpret_cast<uint8_t*>(weights);
  for_each_strip(rows, columns, [&](int64_t row) {
    HWY_DYNAMIC_DISPATCH(unpack_strip)(source + row * columns / 4, columns, target + row * columns);
  });
}

void multiply(const std::byte* packed, int64_t rows, int64_t columns, const int8_t* activations, int32_t* sums) {
  const auto* source = reinterpret_cast<const uint8_t*>(packed);
  std::fill_n(sums, rows, -HWY_NAMESPACE::kOffset * std::accumulate(activations, activations + columns, 0));
  for_each_strip(rows, columns, [&](int64_t row) {
    HWY_DYNAMIC_DISPATCH(multiply_strip)(source + row * columns / 4, columns, activations, sums + row);
  });
}

}  // namespace ulpscope::w2a8
#endif
