#include "layout/moves.h"

#include <algorithm>
#include <array>

#include "base/buffer.h"
#include "base/parallel.h"

namespace ulpscope {
namespace {

constexpr int64_t kMovesPerTask = 2048;

// A tensor whose bytes `write` fills in.
Tensor written_tensor(Format format, const Shape& shape, FunctionRef<void(std::span<std::byte>)> write) {
  const size_t size = element_count(shape) * bytes_of(format);
  const std::shared_ptr<std::byte> buffer = allocate_buffer(size);
  write({buffer.get(), size});
  return {format, shape, Bytes(buffer, {buffer.get(), size})};
}

template <bool kScatters, size_t kWidth>
void move_elements(const IndexMap& map, const std::byte* source, std::byte* target) {
  parallel_for(map.size(), kMovesPerTask, [&](int64_t begin, int64_t end) {
    // Local, since a store of bytes could otherwise change them.
    const std::byte* const from = source;
    std::byte* const to = target;
    std::array<int64_t, kMovesPerTask> slots;
    map.slots(begin, std::span(slots).first(end - begin));
    for (int64_t i = begin; i < end; ++i) {
      const int64_t slot = slots[i - begin];
      std::memcpy(to + kWidth * (kScatters ? slot : i), from + kWidth * (kScatters ? i : slot), kWidth);
    }
  });
}

template <bool kScatters>
void move_elements(const IndexMap& map, const Tensor& source, std::byte* to) {
  constexpr std::array kByWidth = {move_elements<kScatters, 1>, move_elements<kScatters, 2>,
                                   move_elements<kScatters, 4>, move_elements<kScatters, 8>};
  kByWidth[std::countr_zero(static_cast<unsigned>(bytes_of(source.format())))](map, source.codes().data(), to);
}

}  // namespace

Tensor scatter(const IndexMap& map, const Tensor& plain, uint8_t filler) {
  return written_tensor(plain.format(), map.stored_shape(), [&](std::span<std::byte> bytes) {
    if (map.slot_count() > map.size()) std::ranges::fill(bytes, std::byte{filler});
    move_elements<true>(map, plain, bytes.data());
  });
}

Tensor gather(const IndexMap& map, const Tensor& stored) {
  return written_tensor(stored.format(), map.shape(),
                        [&](std::span<std::byte> bytes) { move_elements<false>(map, stored, bytes.data()); });
}

Tensor resized(const Tensor& tensor, const Shape& shape, uint8_t filler) {
  const Shape& old_shape = tensor.shape();
  if (old_shape == shape) return tensor;
  if (old_shape.size() != shape.size()) {
    return resized(tensor.reshaped({tensor.size()}), {element_count(shape)}, filler).reshaped(shape);
  }
  Shape common(shape.size());
  std::ranges::transform(shape, old_shape, common.begin(), std::ranges::min);
  const std::vector<int64_t> old_strides = row_major_strides(old_shape);
  const std::vector<int64_t> strides = row_major_strides(shape);
  const int64_t width = bytes_of(tensor.format());
  const int64_t count = element_count(common);
  const Bytes codes = tensor.codes();
  return written_tensor(tensor.format(), shape, [&](std::span<std::byte> bytes) {
    std::ranges::fill(bytes, std::byte{filler});
    for (int64_t first = 0; first < count; first += common.back()) {
      int64_t from = 0;
      int64_t to = 0;
      for (int64_t axis = std::ssize(common) - 1, rest = first; axis >= 0; rest /= common[axis--]) {
        from += rest % common[axis] * old_strides[axis];
        to += rest % common[axis] * strides[axis];
      }
      std::memcpy(&bytes[to * width], codes.data() + from * width, common.back() * width);
    }
  });
}

}  // namespace ulpscope
