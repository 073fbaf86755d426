#pragma once

// The quantised block types of ggml. The layouts are those of ggml-common.h, and the arithmetic is ggml's: in f32, in
// the same order, so the values are the ones that llama.cpp dequantises.

#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "tensor/tensor.h"

namespace ulpscope {

struct GgmlBlockType {
  uint32_t id;
  std::string_view name;
  int values = 0;
  int bytes = 0;
  // This is null for a type that is known by name only.
  void (*dequantise)(const uint8_t* block, float* values) = nullptr;
};

// Returns null for a type that is not quantised, or unknown.
const GgmlBlockType* find_ggml_block_type(uint32_t id);

// Returns the format to which ggml's CPU kernels convert activations for a product with this weight, as a precision
// names it. It is the weight's vec_dot_type in ggml-cpu.c. Q4_1 and Q5_1 take Q8_1, which is Q8_0 with the sum of each
// block beside it.
std::string_view ggml_activations_for(const Tensor& weight);

// Returns an f32 view of the blocks at the start of `data`. The type must be one that can be dequantised.
Tensor dequantised(const GgmlBlockType& type, Shape shape, const Bytes& data);

}  // namespace ulpscope
