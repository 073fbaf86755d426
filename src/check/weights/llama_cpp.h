#pragma once

// What llama.cpp expects of the weights in a GGUF file, by the architecture that the file names. The source is its
// convert_hf_to_gguf.py.

#include <optional>

#include "pairing/weights/arrangement.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

// Whether the tensors are a model for llama.cpp, and no dump that happens to be a GGUF file.
bool is_llama_cpp_model(const Trace& trace);

// Undoes what the converter does to values, and leaves out the tensors that it derives from the configuration.
void undo_conversion(Trace& trace);

// Adds a fault if `weight` is of a projection of `transformers`, and the port has it in an order that llama.cpp does
// not take for the architecture.
void check_arrangement(const Trace& port, const Tensor& weight, const Arrangement& arrangement, Stage& stage);

}  // namespace ulpscope
