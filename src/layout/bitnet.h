#pragma once

// BitNet's W2A8 arithmetic: ternary weights, int8 activations, and the result of its GPU kernel. See docs/bitnet.md.

#include <cstdint>
#include <span>

#include "tensor/tensor.h"

namespace ulpscope::bitnet {

struct Quantized {
  Tensor values;  // i8
  Tensor scales;  // bf16
};

// The two quantisers round each step to the tensor's own format if that is bf16 or f64, and otherwise to f32.
//
// `groups` are the row counts of the parts of [N, K] that have a scale each. An empty list means a single part.
Quantized quantize_weights(const Tensor& weights, std::span<const int64_t> groups = {});
// Quantises with a scale for each row of [..., K]. The scale multiplies the activations, and so divides the result.
Quantized quantize_activations(const Tensor& activations);

struct Product {
  Tensor sums;    // i32 [..., N]
  Tensor output;  // bf16 [..., N]
};

// `packed` is an [N, K] matrix in the layout bitnet-w2a8; the activations tell K. Without `groups`, the weight scales
// share the rows equally. With them, any further scales are ignored, as the kernel ignores those that pad its array.
Product multiply(const Tensor& packed, const Tensor& weight_scales, std::span<const int64_t> groups,
                 const Quantized& activations);

}  // namespace ulpscope::bitnet
