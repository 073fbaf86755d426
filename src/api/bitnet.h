#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor/trace.h"

namespace ulpscope {

struct BitnetQuantizeRequest {
  std::string source;
  std::string output;
  std::vector<std::string> only;
  std::vector<int64_t> groups;
  bool activations = false;
};

// Writes each tensor as i8, followed by its scales as NAME_scale, and returns what it wrote.
Trace bitnet_quantize(const BitnetQuantizeRequest& request);

// A scale is a number, a list of numbers with commas, or a SOURCE, in which 16-bit integers are the bits of bf16
// values.
struct BitnetMultiplyRequest {
  std::string packed;
  std::string input;
  std::string weight_scale;
  // This is empty if `input` is yet to be quantised.
  std::string input_scale;
  std::vector<int64_t> groups;
  std::string output;
};

// Writes "out", and "acc" too if the file can hold both, and returns what it wrote.
Trace bitnet_multiply(const BitnetMultiplyRequest& request);

}  // namespace ulpscope
