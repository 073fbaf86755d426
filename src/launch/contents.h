#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "launch/launch.h"
#include "tensor/tensor.h"

namespace ulpscope {

// The tensor of a buffer's `file`. Adds what was read to `files`.
Tensor load_buffer_file(const LaunchBuffer& buffer, std::vector<std::string>& files);

// Converts a picture's samples to the colours that they stand for, in the channels of a buffer that is an image.
Tensor read_as_image(const LaunchBuffer& buffer, const Tensor& tensor, std::vector<std::string>& notes);

// The tensor as the buffer would hold it. Says in `notes` if that changes a value.
Tensor fitted_to_buffer(const LaunchBuffer& buffer, const Tensor& tensor, std::vector<std::string>& notes);

}  // namespace ulpscope
