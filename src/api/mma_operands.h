#pragma once

// Operands for a matrix unit, from the user's files and words.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "numeric/mma/units.h"
#include "tensor/tensor.h"

namespace ulpscope {

// The operands of "f16", "e5m2,e4m3" or "nvfp4", with the widest result that goes with them.
MmaFormats parse_operand_formats(std::string_view text);

// A tensor holds values, or else, as integers of the format's width, their bit patterns. Throws on a value that the
// format lacks, except that f32 is cut to tf32 as a unit cuts it.
std::vector<double> read_operands(const Tensor& tensor, Format format);
// Reads C or D, whose NaNs keep their payloads.
std::vector<double> read_accumulators(const Tensor& tensor, Format format);
// Reads scales, which have no sign.
std::vector<double> read_scales(const Tensor& tensor, Format format);

// Completes `formats` for a `length` of K that has `count` scales, stored as `stored`, and says what was guessed.
void infer_scales(MmaFormats& formats, int64_t length, int64_t count, Format stored, std::vector<std::string>& notes);

// Values of `format` as a tensor of that format, or of their bit patterns.
Tensor value_tensor(Format format, Shape shape, std::span<const double> values);
Tensor bits_tensor(Format format, Shape shape, std::span<const double> values);

}  // namespace ulpscope
