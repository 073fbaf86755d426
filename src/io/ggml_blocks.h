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

// An f32 tensor from the blocks at the start of `data`. The type must be one that can be dequantised.
Tensor dequantised(const GgmlBlockType& type, Shape shape, const Bytes& data);

}  // namespace ulpscope
