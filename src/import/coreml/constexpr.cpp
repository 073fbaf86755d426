#include "import/coreml/constexpr.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "import/coreml/compression.h"
#include "io/encodings.h"

namespace ulpscope::coreml {
namespace {

using Weights = std::vector<Weight>;

std::optional<Tensor> offset_of(const Parameters& in) {
  return in.has("offset") ? std::optional(in.tensor("offset")) : std::nullopt;
}

Tensor palette_lookup(const Parameters& in, const Tensor& indices) {
  const int64_t axis = in.integer("vector_axis", kMaxRank);
  const int64_t rank = std::ssize(indices.shape());
  return looked_up(indices, in.tensor("lut"), static_cast<int>(axis < 0 ? axis + rank : axis));
}

Tensor with_zeros(const Parameters& in, std::string_view values, std::string_view mask) {
  const bool is_done = in.symbol(values).is_dense_already;
  return is_done ? in.tensor(values) : scattered(in.tensor(values), in.tensor(mask));
}

Weights affine_dequantize(const Parameters& in) {
  const Tensor data = in.tensor("quantized_data");
  const int64_t axis = in.integer("axis");
  const auto by_blocks = [&](const Tensor& parameter) {
    Shape grid(data.shape().size(), 1);
    if (parameter.size() != 1) grid[axis_within(axis, std::ssize(grid))] = parameter.size();
    return parameter.reshaped(grid);
  };
  return {{dequantized(data, by_blocks(in.tensor("scale")), by_blocks(in.tensor("zero_point")))}};
}

Weights blockwise_shift_scale(const Parameters& in) {
  return {{dequantized(in.tensor("data"), in.tensor("scale"), offset_of(in))}};
}

Weights widen(const Parameters& in) {
  return {{converted(in.tensor("source_val"), parse_format(in.text("output_dtype")))}};
}

// Before CoreML8 the indices are bytes that hold a stream of bits, and the shape is a parameter.
Weights lut_to_dense(const Parameters& in) {
  if (!in.has("shape")) return {{palette_lookup(in, in.tensor("indices"))}};
  const Tensor table = in.tensor("lut");
  const auto entries = static_cast<uint64_t>(table.size());
  require(std::has_single_bit(entries) && entries >= 2 && entries <= 256, "a palette cannot have {} entries.", entries);
  const Tensor indices =
      from_bit_stream(in.tensor("indices").codes(), std::countr_zero(entries), Format::u8, in.integers("shape"));
  Shape tables(indices.shape().size(), 1);
  tables.insert(tables.end(), {table.size(), 1});
  return {{looked_up(indices, table.reshaped(tables), 0)}};
}

// The same goes for the mask.
Weights sparse_to_dense(const Parameters& in) {
  in.ignore({"mask"});
  if (!in.has("shape")) return {{with_zeros(in, "nonzero_data", "mask")}};
  const Tensor mask = from_bit_stream(in.tensor("mask").codes(), 1, Format::u8, in.integers("shape"));
  return {{scattered(in.tensor("nonzero_data"), mask)}};
}

// These two give a mask and the nonzero values, which only another constexpr_ operation reads.

Weights lut_to_sparse(const Parameters& in) {
  const Tensor mask = in.tensor("indices_mask");
  return {{mask, true},
          {masked(palette_lookup(in, with_zeros(in, "indices_nonzero_data", "indices_mask")), mask), true}};
}

Weights sparse_blockwise_shift_scale(const Parameters& in) {
  const Tensor mask = in.tensor("data_mask");
  const Tensor dense = dequantized(with_zeros(in, "nonzero_data", "data_mask"), in.tensor("scale"), offset_of(in));
  return {{mask, true}, {masked(dense, mask), true}};
}

struct DecompressionRow {
  std::string_view name;
  Decompression decompress;
};

constexpr DecompressionRow kDecompressions[] = {
    {"constexpr_affine_dequantize", affine_dequantize},
    {"constexpr_blockwise_shift_scale", blockwise_shift_scale},
    {"constexpr_cast", widen},
    {"constexpr_lut_to_dense", lut_to_dense},
    {"constexpr_lut_to_sparse", lut_to_sparse},
    {"constexpr_sparse_blockwise_shift_scale", sparse_blockwise_shift_scale},
    {"constexpr_sparse_to_dense", sparse_to_dense},
};

}  // namespace

Decompression find_decompression(std::string_view name) {
  const auto* row = std::ranges::find(kDecompressions, name, &DecompressionRow::name);
  return row == std::end(kDecompressions) ? nullptr : row->decompress;
}

}  // namespace ulpscope::coreml
