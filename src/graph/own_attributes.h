#pragma once

// Settings of nodes that ONNX has no attribute for. An export leaves them out.

#include <string_view>

namespace ulpscope {

// On Gemm and Conv, this says that a running sum starts from the bias, where it would otherwise be added in an
// epilogue.
inline constexpr std::string_view kSumsFromBias = "_sums_from_bias";
// On MatMul, this says that the second operand holds the weights of a resampling along one axis, which a kernel
// computes from its sample points. An export keeps this as metadata.
inline constexpr std::string_view kResamples = "_resamples";
// On a product, this says what the factors are, if they are not an activation and then a weight. The second factor may
// be the keys or the values of an attention, or the weight may come first.
inline constexpr std::string_view kFactors = "_factors";
inline constexpr std::string_view kKeys = "keys";
inline constexpr std::string_view kValues = "values";
inline constexpr std::string_view kWeightFirst = "weight_first";
// On a product whose weight is from a GGUF file, this is the format that ggml converts the other factor to, such as
// "q8_0".
inline constexpr std::string_view kGgmlActivations = "_ggml_activations";
// On an Attention that computes only some rows of a larger one, this is the position of its first query.
inline constexpr std::string_view kFirstQuery = "_first_query";
// On a gather or a scatter, this says that a negative index is an error, and does not count from the end.
inline constexpr std::string_view kNoNegativeIndices = "_no_negative_indices";
// On a pool, this says that along an axis with no padding, `ceil_mode` keeps a last window that starts past the end. It
// is the only one of these attributes that changes an exact result, so such a node cannot be exported.
inline constexpr std::string_view kKeepsEmptyWindow = "_keeps_empty_window";
// On an If that has no else results, this is the text of the error that a false condition raises. An importer that
// builds a graph for one outcome, such as a loop's number of iterations, passes what depends on that outcome through
// such a node.
inline constexpr std::string_view kErrorIfFalse = "_error_if_false";

constexpr bool is_own_attribute(std::string_view name) { return name.starts_with('_'); }

}  // namespace ulpscope
