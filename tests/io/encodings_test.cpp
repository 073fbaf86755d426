// The command reads tensors from start to end. These read them as a comparison does: any range, from any thread.

#include "io/encodings.h"

#include <gtest/gtest.h>

#include <cstdio>
#include <random>

#include "base/parallel.h"
#include "io/ggml_blocks.h"
#include "io/save.h"
#include "io/source.h"

namespace ulpscope {
namespace {

Bytes random_bytes(size_t count) {
  std::mt19937_64 random(count);
  std::vector<uint64_t> words(count / 8 + 1);
  for (uint64_t& word : words) word = random() & 0x3333'3333'3333'3333;  // Compressible, and finite as f16.
  return Bytes::adopt(std::move(words)).slice(0, count);
}

void expect_ranges_match(const Tensor& tensor, std::string_view expected, int ranges = 300) {
  const int width = bytes_of(tensor.format());
  with_threads(4, [&] {
    parallel_for_each(ranges, [&](int64_t seed) {
      std::mt19937_64 random(seed);
      const auto first = static_cast<int64_t>(random() % tensor.size());
      const auto count = static_cast<int64_t>(1 + random() % (tensor.size() - first));
      EXPECT_TRUE(tensor.codes(first, count).text() == expected.substr(first * width, count * width))
          << count << " elements from " << first;
    });
  });
}

TEST(Encodings, StridedRangesFollowTheIndexFormula) {
  const Tensor storage = reinterpreted(byte_tensor(random_bytes(8000)), Format::u16, {4000});
  const Shape shape = {3, 21, 1, 5};
  for (const std::vector<int64_t>& strides : {Shape{1, 3, 9, 63}, {200, 5, 0, 1}, {0, 10, 7, 2}, {210, 10, 1, 2}}) {
    std::string expected;
    for (int64_t index = 0; index < element_count(shape); ++index) {
      const std::vector<int64_t> at = unravel(index, shape);
      expected += storage.codes(11 + at[0] * strides[0] + at[1] * strides[1] + at[3] * strides[3], 1).text();
    }
    expect_ranges_match(strided(storage, shape, strides, 11), expected);
  }
}

TEST(Encodings, PackedCodesStartInTheLowestBits) {
  const Bytes packed = random_bytes(75);
  for (const Format format : {Format::u2, Format::i4, Format::e2m3}) {
    const int bits = info(format).bits;
    std::string expected(600 / bits, '\0');
    for (int bit = 0; bit < 600; ++bit) expected[bit / bits] |= (packed.text()[bit / 8] >> bit % 8 & 1) << bit % bits;
    expect_ranges_match(bit_packed(format, {600 / bits}, packed), expected);
  }
}

TEST(Encodings, RangesMayStartAndEndInsideAQuantisedBlock) {
  for (const uint32_t id : {2, 14}) {
    const Tensor tensor = dequantised(*find_ggml_block_type(id), {3, 256}, random_bytes(1000));
    expect_ranges_match(tensor, tensor.codes().text());
  }
}

TEST(Encodings, DeflatedDataIsReadInAnyOrder) {
  // Long enough for two checkpoints.
  const Bytes bytes = random_bytes(9 << 20);
  const std::string path = ::testing::TempDir() + "ulpscope_deflated_test.npz";
  save_trace({.entries = {{"x", Tensor(Format::u32, {9 << 18}, bytes)}}}, path, {.compress = true});
  const Tensor tensor = load_source(path).entries[0].tensor;
  std::remove(path.c_str());
  ASSERT_EQ(tensor.encoding()->description(), "deflated");
  expect_ranges_match(tensor, bytes.text(), 24);
}

}  // namespace
}  // namespace ulpscope
