#pragma once

// Compressed weights as tensors that expand whatever range is read, and keep nothing. Each checks its shapes when it is
// made. Where a parameter is given by blocks, it has the weight's rank, and each of its extents divides the weight's.

#include <optional>

#include "base/bytes.h"
#include "tensor/tensor.h"

namespace ulpscope::coreml {

// Codes of up to 8 bits with no gaps between them, the first in the lowest bits.
Tensor from_bit_stream(const Bytes& stream, int bits, Format format, Shape shape);

// scale * (data - offset), rounded once to the scale's format. Both are given by blocks.
Tensor dequantized(const Tensor& data, const Tensor& scale, const std::optional<Tensor>& offset);

// `tables` is [blocks for each axis..., entries, vector length]. Each index becomes a vector along `vector_axis`.
Tensor looked_up(const Tensor& indices, const Tensor& tables, int vector_axis);

// Each element that the mask sets takes the next of `values`, and the others are zero.
Tensor scattered(const Tensor& values, const Tensor& mask);

// Zero wherever the mask is. It is given by blocks.
Tensor masked(const Tensor& values, const Tensor& mask);

}  // namespace ulpscope::coreml
