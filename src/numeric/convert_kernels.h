#pragma once

// The SIMD loops under convert.h. Each converts whole vectors only, and returns how many values it has done: none for
// a format that it does not cover.

#include <cstddef>

#include "numeric/format.h"
#include "numeric/rounding.h"

namespace ulpscope {

size_t encode_vectors(const double* values, size_t count, Format format, Rounding rounding, std::byte* codes);
size_t encode_vectors(const float* values, size_t count, Format format, Rounding rounding, std::byte* codes);
size_t decode_vectors(const std::byte* codes, size_t count, Format format, double* values);
size_t decode_vectors(const std::byte* codes, size_t count, Format format, float* values);

}  // namespace ulpscope
