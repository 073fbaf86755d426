#include "measure/blocks.h"

#include <algorithm>
#include <array>

#include "numeric/convert.h"

namespace ulpscope {
namespace {

// The codes of this many blocks are fetched together, because each request to an encoded tensor has a fixed cost.
constexpr int64_t kBlocksPerFetch = 256;

}  // namespace

Blocks::Blocks(const Shape& shape) : size_(element_count(shape)) {
  for (const int64_t extent : shape) row_length_ = extent > 1 ? extent : row_length_;
  blocks_per_row_ = (row_length_ + kMaxLength - 1) / kMaxLength;
  rows_per_block_ = std::max<int64_t>(kMaxLength / row_length_, 1);
  count_ = (size_ / row_length_ + rows_per_block_ - 1) / rows_per_block_ * blocks_per_row_;
}

int64_t Blocks::start(int64_t block) const {
  if (blocks_per_row_ == 1) return std::min(block * rows_per_block_ * row_length_, size_);
  const int64_t part = block % blocks_per_row_;
  return block / blocks_per_row_ * row_length_ + part * (row_length_ / blocks_per_row_) +
         std::min(part, row_length_ % blocks_per_row_);
}

void Blocks::visit(const Tensor& reference, const Tensor& port, int64_t begin, int64_t end,
                   FunctionRef<void(const PairedBlock&)> visitor) const {
  alignas(64) std::array<double, kMaxLength> reference_values;
  alignas(64) std::array<double, kMaxLength> port_values;
  for (int64_t number = begin; number < end;) {
    const int64_t stop = std::min(number + kBlocksPerFetch, end);
    int64_t first = start(number);
    const Bytes reference_codes = reference.codes(first, start(stop) - first);
    const Bytes port_codes = port.codes(first, start(stop) - first);
    kernels::Upcoming codes{reference_codes.data(), port_codes.data(),
                            static_cast<size_t>(bytes_of(reference.format())),
                            static_cast<size_t>(bytes_of(port.format()))};
    for (; number < stop; ++number) {
      const size_t length = start(number + 1) - first;
      PairedBlock block{first, {reference_values.data(), length}, {port_values.data(), length}};
      decode_array(codes.reference, reference.format(), block.reference);
      decode_array(codes.port, port.format(), block.port);
      codes = codes.from(length);
      if (number + 1 < stop) block.upcoming = codes;
      visitor(block);
      first += std::ssize(block.port);
    }
  }
}

}  // namespace ulpscope
