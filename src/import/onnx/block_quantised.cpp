// onnxruntime's operators on weights of a few bits that have a scale for each block.

#include <memory>
#include <utility>

#include "base/error.h"
#include "import/onnx/lowering.h"
#include "numeric/rounding.h"

namespace ulpscope::onnx {
namespace {

// No tensor is longer along one axis, and products of two such extents cannot overflow.
constexpr int64_t kLongestAxis = INT32_MAX;

// Rows of codes that share bytes, the first code in the lowest bits. A row may end in padding.
class PackedRows : public Encoding {
 public:
  PackedRows(Tensor bytes, int bits, int64_t columns, int64_t row_bytes)
      : bytes_(std::move(bytes)), bits_(bits), columns_(columns), row_bytes_(row_bytes) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    const int64_t first_row = first / columns_;
    const int64_t rows = (first + count - 1) / columns_ - first_row + 1;
    const Bytes held = bytes_.codes(first_row * row_bytes_, rows * row_bytes_);
    const std::string_view packed = held.text();
    for (int64_t i = 0, row = 0, column = first % columns_; i < count; ++i) {
      const auto byte = static_cast<uint8_t>(packed[row * row_bytes_ + column * bits_ / 8]);
      codes[i] = static_cast<std::byte>(byte >> (column * bits_ % 8) & ((1 << bits_) - 1));
      if (++column < columns_) continue;
      column = 0;
      ++row;
    }
  }

  std::string description() const override { return fmt::format("packed {}-bit codes", bits_); }

 private:
  Tensor bytes_;
  int bits_;
  int64_t columns_;
  int64_t row_bytes_;
};

int64_t pieces_of(int64_t length, int64_t piece) { return (length + piece - 1) / piece; }

int64_t extent_attribute(const Lowering& out, std::string_view name, int64_t fallback = 0) {
  const int64_t value = out.node.attributes.integer(name, fallback);
  require(value > 0 && value <= kLongestAxis, "{} must be from 1 to {}, but is {}.", name, kLongestAxis, value);
  return value;
}

Format code_format(const Lowering& out) {
  const int64_t bits = out.node.attributes.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "bits = {} is not supported. It must be 2, 4 or 8.", bits);
  return bits == 2 ? Format::u2 : bits == 4 ? Format::u4 : Format::u8;
}

// A weight that is also listed as an input is taken as the file has it.
Tensor stored_operand(const Lowering& out, size_t index, std::string_view name) {
  const Graph& graph = out.draft.graph;
  const ValueId id = out.tensor(index);
  std::optional<Tensor> stored = graph.values[id].constant;
  for (const GraphInput& input : graph.inputs) {
    if (input.value == id) stored = input.info.fallback;
  }
  if (!stored) fail("an input {} that is computed is not supported. Store it as an initializer.", name);
  return *stored;
}

// Presents packed bytes as codes of the given shape. In the bytes, each row takes the room of `padded` codes.
ValueId unpacked(Lowering& out, size_t index, std::string_view name, const Shape& shape, int64_t padded) {
  const Tensor bytes = stored_operand(out, index, name);
  const Format format = code_format(out);
  const int64_t row_bytes = pieces_of(padded * info(format).bits, 8);
  const int64_t rows = element_count(shape) / shape.back();
  if (bytes.format() != Format::u8 || bytes.size() % row_bytes != 0 || bytes.size() / row_bytes != rows) {
    fail("{} must be {} rows of {} bytes, but is {} {}.", name, rows, row_bytes, name_of(bytes.format()),
         shape_text(bytes.shape()));
  }
  const ValueId id =
      out.literal({format, shape, std::make_shared<PackedRows>(bytes, info(format).bits, shape.back(), row_bytes)});
  // Reports use the file's name for the weight.
  out.draft.graph.values[id].name = out.draft.graph.values[out.tensor(index)].name;
  return id;
}

// Unsigned codes with no stated zero point have it in the middle of their range.
ValueId middle_codes(Lowering& out, ValueId scales) {
  const Format format = code_format(out);
  const double middle = (max_finite(format) + 1) / 2;
  return out.op("Expand", {out.literal(format, {}, {&middle, 1}), out.op("Shape", {scales})});
}

// With accuracy_level 4, each block of activations is rounded to int8 with a scale of its own.
ValueId through_int8_blocks(Lowering& out, ValueId a, int64_t depth, int64_t block) {
  const int64_t padded = pieces_of(depth, block) * block;
  const ValueId rows = out.reshape(out.cast(a, Format::f32), {-1, depth});
  const ValueId blocks = out.reshape(out.op("Pad", {rows, out.integers({0, 0, 0, padded - depth})}), {-1, block});
  const ValueId largest =
      out.op("ReduceMax", {out.op("Abs", {blocks})}, {{"axes", NodeBuilder::Integers{1}}, {"keepdims", int64_t{0}}});
  // A block of zeros must not be divided by zero.
  const ValueId scales =
      out.op("Max", {out.op("Div", {largest, out.number(127)}), out.number(min_normal(Format::f32))});
  const ValueId codes =
      out.op("QuantizeLinear", {blocks, scales}, {{"axis", int64_t{0}}, {"output_dtype", Format::i8}});
  const ValueId real = out.reshape(out.op("DequantizeLinear", {codes, scales}, "axis", 0), {-1, padded});
  return out.op("CastLike", {out.reshape(out.slice(real, 1, 0, depth), out.op("Shape", {a})), a});
}

void lower_matmul_nbits(Lowering& out) {
  out.refuse_input(4, "g_idx");
  out.refuse_unless("weight_prepacked", 0);
  const int64_t depth = extent_attribute(out, "K");
  const int64_t columns = extent_attribute(out, "N");
  const int64_t block = extent_attribute(out, "block_size");
  const int64_t blocks = pieces_of(depth, block);
  const ValueId codes = unpacked(out, 1, "B", {columns, depth}, blocks * block);
  const ValueId scales = out.reshape(out.tensor(2), {columns, blocks});
  ValueId zero_points = kNoValue;
  if (!out.has_input(3)) {
    zero_points = middle_codes(out, scales);
  } else if (is_float(stored_operand(out, 3, "zero_points").format())) {
    zero_points = out.reshape(out.tensor(3), {columns, blocks});
  } else {
    zero_points = unpacked(out, 3, "zero_points", {columns, blocks}, blocks);
  }
  const ValueId weight =
      out.op("DequantizeLinear", {codes, scales, zero_points}, {{"axis", int64_t{1}}, {"block_size", block}});
  const bool is_int8 = out.node.attributes.integer("accuracy_level", 0) == 4;
  const ValueId a = is_int8 ? through_int8_blocks(out, out.tensor(0), depth, block) : out.tensor(0);
  out.finish(0, out.plus(out.op("MatMul", {a, out.transpose(weight, {1, 0})}), out.optional(5)));
}

// The table is of a 4-bit type, or else of bytes that pack its last axis.
void lower_gather_block_quantized(Lowering& out) {
  const Tensor table = stored_operand(out, 0, "data");
  const int64_t block = extent_attribute(out, "block_size", 128);
  const int64_t axis = out.node.attributes.integer("quantize_axis", 1);
  const ValueId scales = out.tensor(2);
  ValueId codes = out.tensor(0);
  ValueId zero_points = out.optional(3);
  if (table.format() == Format::u8) {
    Shape shape = table.shape();
    require(!shape.empty() && table.size() > 0, "the table has shape {}.", shape_text(shape));
    require(axis == -1 || axis == std::ssize(shape) - 1, "quantize_axis = {} is not supported for packed bytes.", axis);
    shape.back() *= 8 / info(code_format(out)).bits;
    codes = unpacked(out, 0, "data", shape, shape.back());
    shape.back() = pieces_of(shape.back(), block);
    zero_points = out.has_input(3) ? unpacked(out, 3, "zero_points", shape, shape.back()) : middle_codes(out, scales);
  }
  const ValueId real =
      out.op("DequantizeLinear", {codes, scales, zero_points}, {{"axis", axis}, {"block_size", block}});
  out.finish(0, out.gather(real, out.node.attributes.integer("gather_axis", 0), out.tensor(1)));
}

constexpr LoweredOperator kBlockQuantisedRows[] = {
    microsoft(signature_of("MatMulNBits", 3, 6, 1, "K N accuracy_level bits block_size weight_prepacked"),
              lower_matmul_nbits),
    microsoft(signature_of("GatherBlockQuantized", 3, 4, 1, "bits block_size gather_axis quantize_axis"),
              lower_gather_block_quantized),
};

}  // namespace

std::span<const LoweredOperator> block_quantised_operators() { return kBlockQuantisedRows; }

}  // namespace ulpscope::onnx
