#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "models/naf/architecture.h"
#include "tensor/model.h"

namespace ulpscope::naf {

// The order of the inputs.
inline constexpr size_t kImage = 0;
inline constexpr size_t kValues = 1;
inline constexpr size_t kUv = 2;

// Declares the inputs with free sizes. Their fallbacks are the synthetic inputs of Makepad's oracle.
std::vector<InputInfo> free_inputs();

// Returns the image as [1, 3, height, width]. What is assumed about it goes into `notes`.
Tensor planar_image(const Tensor& image, std::vector<std::string>& notes);

// Fills in the sizes. Throws on inputs that no parameters would suit.
void measure_inputs(std::span<const Tensor> inputs, Geometry& geometry);

}  // namespace ulpscope::naf
