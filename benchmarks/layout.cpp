#include "base/parallel.h"
#include "layout/bitnet.h"
#include "layout/builtin.h"
#include "layout/packing.h"

namespace {

using ulpscope::Bytes;
using ulpscope::Format;
using ulpscope::Shape;
using ulpscope::Tensor;

Tensor borrowed(Format format, const Shape& shape, const std::byte* data) {
  return {format, shape, Bytes(nullptr, {data, static_cast<size_t>(ulpscope::element_count(shape))})};
}

// A null `copy` leaves the result unread, for timing.
void hand_over(const Tensor& result, std::byte* copy) {
  const Bytes codes = result.codes();
  if (copy != nullptr) std::memcpy(copy, codes.data(), codes.size());
}

}  // namespace

extern "C" void benchmark_pack(const char* name, const std::byte* weights, int64_t rows, int64_t columns,
                               std::byte* copy) {
  ulpscope::with_threads(1, [&] {
    hand_over(pack(ulpscope::builtin_layout(name), borrowed(Format::i8, {rows, columns}, weights)).tensor, copy);
  });
}

extern "C" void benchmark_unpack(const char* name, const std::byte* packed, int64_t rows, int64_t columns,
                                 std::byte* copy) {
  ulpscope::with_threads(1, [&] {
    const Tensor bytes = borrowed(Format::u8, {rows * columns / 4}, packed);
    hand_over(unpack(ulpscope::builtin_layout(name), bytes, {rows, columns}), copy);
  });
}

extern "C" void benchmark_w2a8(const std::byte* packed, int64_t rows, int64_t columns, const std::byte* activations,
                               std::byte* copy) {
  const Tensor one = Tensor::from_values(Format::bf16, {1}, std::vector{1.0});
  ulpscope::with_threads(1, [&] {
    const Tensor weights = borrowed(Format::u8, {rows, columns / 4}, packed);
    hand_over(ulpscope::bitnet::multiply(weights, one, {}, {borrowed(Format::i8, {columns}, activations), one}).sums,
              copy);
  });
}
