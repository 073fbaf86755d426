#pragma once

// Each finder tries a family of faults, and names one only if undoing it brings the error down.

#include <optional>

#include "explain/patterns/evidence.h"
#include "explain/patterns/profile.h"
#include "verdict/report.h"

namespace ulpscope::patterns {

// The right values in other places: "axes_permuted", "flipped", "shifted", "interleaved", "halves_swapped",
// "regrouped", "row_stride".
std::optional<Finding> find_rearrangement(const ErrorSample& evidence);
// Any other order of the digits of the index, as in tiles, fragments and swizzles: "layout".
std::optional<Finding> find_permutation(const ErrorSample& evidence);
// For tensors of different sizes, one of which is a corner of the other: "padded", "cropped".
std::optional<Finding> find_crop(const Tensor& reference, const Tensor& port);
// The right bytes read in the wrong way: "element_type", "byte_order".
std::optional<Finding> find_misreading(const ErrorSample& evidence);
// "gain", "offset", "gain_and_offset", for the whole tensor, for each row, or along one axis.
std::optional<Finding> find_gain_or_offset(const ErrorSample& evidence);
// "clamped", on either side.
std::optional<Finding> find_clamping(const ErrorSample& evidence);
// "truncation"
std::optional<Finding> find_truncation(const ErrorSample& evidence);
// "unwritten"
std::optional<Finding> find_unwritten(const ErrorSample& evidence, const Profile& profile);
// Errors in one part only: "border", "tail", "range", "slices", "period", "isolated".
std::optional<Finding> find_region(const ErrorSample& evidence, const Profile& profile);

}  // namespace ulpscope::patterns
