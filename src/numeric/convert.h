#pragma once

// Converts whole arrays between formats, with SIMD. The results are those of rounding.h bit for bit, NaN payloads
// aside.
// Codes are little-endian and may have any alignment. Long arrays are spread over threads.

#include <cstddef>
#include <cstdint>
#include <span>

#include "numeric/format.h"
#include "numeric/rounding.h"

namespace ulpscope {

void encode_array(std::span<const double> values, Format format, std::byte* codes, Rounding rounding = {});
void encode_array(std::span<const float> values, Format format, std::byte* codes, Rounding rounding = {});
// The format must be an integer format. A value that does not fit wraps around.
void encode_array(std::span<const int64_t> values, Format format, std::byte* codes);

void decode_array(const std::byte* codes, Format format, std::span<double> values);
// This is exact for every floating-point format but f64, and for integers of up to 16 bits. Other formats round to
// nearest.
void decode_array(const std::byte* codes, Format format, std::span<float> values);
// The format must be an integer format.
void decode_array(const std::byte* codes, Format format, std::span<int64_t> values);

// Rounds each value to the format. `results` may be `values`.
void round_array(std::span<const double> values, Format format, std::span<double> results, Rounding rounding = {});
void round_array(std::span<const float> values, Format format, std::span<float> results, Rounding rounding = {});

// Whether every value is NaN or on the format's grid.
bool holds_all(Format format, std::span<const double> values);
bool holds_all(Format format, std::span<const float> values);

}  // namespace ulpscope
