#pragma once

// Each finder tries a family of faults, and names one only if undoing it brings the error down. The quoted words below
// are the kinds of finding that it can return.

#include <optional>

#include "explain/patterns/error_sample.h"
#include "explain/patterns/profile.h"
#include "verdict/report.h"

namespace ulpscope::patterns {

// Finds the right values in other places: "axes_permuted", "flipped", "shifted", "interleaved", "halves_swapped",
// "regrouped", "row_stride".
std::optional<Finding> find_rearrangement(const ErrorSample& sample);
// Finds any other order of the digits of the index, as in tiles, fragments and swizzles: "layout".
std::optional<Finding> find_permutation(const ErrorSample& sample);
// Finds that one of two tensors of different sizes is a corner of the other: "padded", "cropped".
std::optional<Finding> find_crop(const Tensor& reference, const Tensor& port);
// Finds the right bytes read in the wrong way: "element_type", "byte_order".
std::optional<Finding> find_misreading(const ErrorSample& sample);
// Fits a line for the whole tensor, for each row, or along one axis: "gain", "offset", "gain_and_offset".
std::optional<Finding> find_gain_or_offset(const ErrorSample& sample);
// Finds that either tensor is the other with its values clamped: "clamped".
std::optional<Finding> find_clamping(const ErrorSample& sample);
// Finds results that are cut toward zero in place of being rounded to nearest: "truncation".
std::optional<Finding> find_truncation(const ErrorSample& sample);
// Finds zeros in the port where the reference has values: "unwritten".
std::optional<Finding> find_unwritten(const ErrorSample& sample, const Profile& profile);
// Finds errors that lie in one part only: "border", "tail", "range", "slices", "period", "isolated".
std::optional<Finding> find_region(const ErrorSample& sample, const Profile& profile);

}  // namespace ulpscope::patterns
