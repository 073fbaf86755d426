#pragma once

// Lazy views of stored data as plain tensors. Each checks its bounds when it is made, and reads nothing until asked.

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/function_ref.h"
#include "base/progress.h"
#include "io/file.h"
#include "tensor/tensor.h"

namespace ulpscope {

// Returns the bytes as a u8 vector.
Tensor byte_tensor(const Bytes& bytes);

// Reads the bytes of `source`, from `byte_offset` on, as codes of another format.
Tensor reinterpreted(const Tensor& source, Format format, Shape shape, int64_t byte_offset = 0);

// Element (i, j, ...) is element `offset + i * strides[0] + j * strides[1] + ...` of `storage`. No stride is negative.
// A storage that is itself encoded is decoded whole on the first read, and kept.
Tensor strided(const Tensor& storage, Shape shape, const std::vector<int64_t>& strides, int64_t offset = 0);

// Returns the tensor with its codes in the other byte order.
Tensor byte_swapped(const Tensor& source);

// Codes of 2, 4 or 6 bits with no gaps between them, the first in the lowest bits, as ONNX and safetensors pack them.
Tensor bit_packed(Format format, Shape shape, const Bytes& packed);

// The values of `source`, each rounded once to `format`. Integers that do not fit an integer format saturate.
Tensor converted(const Tensor& source, Format format, Rounding rounding = {});

// Complex numbers are real tensors with one more axis, last, for the real and the imaginary part.
Shape complex_shape(Shape shape);
// Like `strided`, for complex numbers. `parts` holds their real and imaginary parts, while the shape, the strides and
// the offset count complex numbers.
Tensor strided_complex(const Tensor& parts, const Shape& shape, std::vector<int64_t> strides, int64_t offset = 0);

// Hands over the codes in order, a few megabytes at a time.
void for_each_chunk(const Tensor& tensor, FunctionRef<void(const Bytes&)> body);
// Writes the codes in order, and adds the elements to `written` as it goes.
void write_codes(const Tensor& tensor, OutputFile& file, ProgressCounter& written);

}  // namespace ulpscope
