#pragma once

// Between the integer samples of an image file and values from 0 to 1.

#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/tensor.h"

namespace ulpscope {

// Whether it is what a PNG file holds: u8 or u16, [height, width] or [height, width, 1 to 4 channels].
bool holds_image_samples(const Tensor& tensor);

// Such samples over their largest code, as [height, width, channels]. Grey is repeated, and a missing alpha
// is 1. `channels` is 3 or 4, or 1 for grey samples.
Tensor colours_from_samples(const Tensor& samples, Format format, int64_t channels);
// What the user should hear of that.
std::string image_reading_note(std::string_view input, const Tensor& samples, int64_t channels);

// u8 samples of the same shape. Values outside 0 to 1 are clamped, and NaN becomes 0.
Tensor samples_from_colours(const Tensor& colours);

}  // namespace ulpscope
