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
  // Null for a type that is known by name only.
  void (*dequantise)(const uint8_t* block, float* values) = nullptr;
};

// Null for a plain type, or an unknown one.
const GgmlBlockType* find_ggml_block_type(uint32_t id);

// What ggml's CPU kernels convert activations to for a product with this weight, in the words of a precision. It is the
// weight's vec_dot_type in ggml-cpu.c. Q4_1 and Q5_1 take Q8_1, which is Q8_0 with the sum of each block beside it.
std::string_view ggml_activations_for(const Tensor& weight);

// An f32 tensor from the blocks at the start of `data`. The type must be one that can be dequantised.
Tensor dequantised(const GgmlBlockType& type, Shape shape, const Bytes& data);

}  // namespace ulpscope
