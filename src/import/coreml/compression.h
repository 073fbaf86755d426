#pragma once

// These functions present compressed weights as tensors that expand whatever range is read, and cache nothing. Each
// checks its shapes at once. Where a parameter is given by blocks, it has the weight's rank, and each of its extents
// divides the weight's.

#include <optional>

#include "base/bytes.h"
#include "tensor/tensor.h"

namespace ulpscope::coreml {

// Unpacks codes of up to 8 bits that have no gaps between them, the first in the lowest bits.
Tensor from_bit_stream(const Bytes& stream, int bits, Format format, Shape shape);

// Returns scale * (data - offset), rounded once to the scale's format. The scale and the offset are given by blocks.
Tensor dequantized(const Tensor& data, const Tensor& scale, const std::optional<Tensor>& offset);

// `tables` is [blocks for each axis..., entries, vector length]. Each index becomes a vector along `vector_axis`.
Tensor looked_up(const Tensor& indices, const Tensor& tables, int vector_axis);

// Each element that the mask sets takes the next of `values`, and the others are zero.
Tensor scattered(const Tensor& values, const Tensor& mask);

// Returns the values with a zero wherever the mask is zero. The mask is given by blocks.
Tensor masked(const Tensor& values, const Tensor& mask);

}  // namespace ulpscope::coreml
