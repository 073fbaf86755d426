#pragma once

// Converts between the integer samples of an image file and values from 0 to 1.

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace ulpscope {

// Whether the tensor is laid out as a PNG file's samples: u8 or u16, [height, width] or [height, width, 1 to 4
// channels].
bool holds_image_samples(const Tensor& tensor);

// Divides image samples by their largest code, and returns [height, width, channels]. Grey is repeated, and a missing
// alpha is 1. `channels` is 3 or 4, or 1 for grey samples.
Tensor colours_from_samples(const Tensor& samples, Format format, int64_t channels);
// Returns the note that tells the user how colours_from_samples read an input.
std::string image_reading_note(std::string_view input, const Tensor& samples, int64_t channels);

// Returns u8 samples of the same shape. Values outside 0 to 1 are clamped, and NaN becomes 0.
Tensor samples_from_colours(const Tensor& colours);

}  // namespace ulpscope
