#include "api/mma_operands.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "numeric/convert.h"
#include "numeric/mma/model.h"

namespace ulpscope {
namespace {

Format unsigned_format(int bytes) {
  return std::ranges::find_if(
             kFormats,
             [&](const FormatInfo& row) { return row.kind == NumberKind::unsigned_integer && row.bits == 8 * bytes; })
      ->format;
}

Format parse_operand_format(std::string name, MmaFormats& formats) {
  std::erase(name, ' ');
  const BlockFormat* blocked = find_block_format(name);
  if (blocked == nullptr) return parse_format(name);
  require(!formats.scales || formats.scales == blocked->scales, "A and B must have the same kind of scales.");
  formats.scales = blocked->scales;
  return blocked->element;
}

bool holds_codes(const Tensor& tensor, Format format) {
  const Format stored = tensor.format();
  if (is_float(stored)) return stored == format || (stored == Format::f32 && format == Format::tf32);
  require(info(stored).bits == 8 * bytes_of(format), "{} holds no {}: store values, or bit patterns as {}.",
          name_of(stored), name_of(format), name_of(unsigned_format(bytes_of(format))));
  return true;
}

}  // namespace

MmaFormats parse_operand_formats(std::string_view text) {
  const size_t comma = text.find(',');
  MmaFormats formats;
  formats.a = parse_operand_format(std::string(text.substr(0, comma)), formats);
  formats.b = comma == text.npos ? formats.a : parse_operand_format(std::string(text.substr(comma + 1)), formats);
  formats.result = formats.a == Format::f64 ? Format::f64 : Format::f32;
  return formats;
}

std::vector<double> read_operands(const Tensor& tensor, Format format) {
  if (!holds_codes(tensor, format)) {
    std::vector<double> values = tensor.values();
    require(holds_all(format, values), "not every value is one of {0}. Round them with `ulpscope convert --dtype {0}`.",
            name_of(format));
    return values;
  }
  const Bytes codes = tensor.codes();
  const int bits = info(format).bits;
  require(bits >= 8 || std::ranges::all_of(codes.text(), [&](uint8_t code) { return code >> bits == 0; }),
          "a byte has more than the {} bits of {}. Give each value a byte of its own.", bits, name_of(format));
  std::vector<double> values(tensor.size());
  decode_array(codes.data(), format, values);
  return values;
}

std::vector<double> read_accumulators(const Tensor& tensor, Format format) {
  std::vector<double> values = read_operands(tensor, format);
  if (!holds_codes(tensor, format)) return values;
  const Bytes codes = tensor.codes();
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i])) continue;
    uint64_t code = 0;
    std::memcpy(&code, codes.data() + i * bytes_of(format), bytes_of(format));
    values[i] = decode_accumulator(code, format);
  }
  return values;
}

std::vector<double> read_scales(const Tensor& tensor, Format format) {
  std::vector<double> values = read_operands(tensor, format);
  for (double& value : values) value = std::abs(value);
  return values;
}

void infer_scales(MmaFormats& formats, int64_t length, int64_t count, Format stored, std::vector<std::string>& notes) {
  const auto fits = [&](int block) { return count == (length + block - 1) / block; };
  if (formats.scales && fits(formats.scales->block)) return;
  require(fits(32) || fits(16), "K = {} with {} scales is neither one for each 32 values nor one for each 16.", length,
          count);
  const int block = fits(32) ? 32 : 16;
  Format format = block == 32 ? Format::e8m0 : Format::e4m3;
  if (stored == Format::e8m0 || stored == Format::e4m3) format = stored;
  if (formats.scales) format = formats.scales->format;
  // Only the instructions that pad e2m1 to bytes have K = 32.
  formats.padded = !formats.scales && block == 32 && length == 32;
  formats.scales = {format, block};
  notes.push_back(fmt::format("took the scales as {}, one for each {} values", name_of(format), block));
}

Tensor value_tensor(Format format, Shape shape, std::span<const double> values) {
  const size_t bytes = bytes_of(format);
  std::vector<std::byte> codes(values.size() * bytes);
  encode_array(values, format, codes.data());
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i])) continue;
    const uint64_t code = encode_accumulator(values[i], format);
    std::memcpy(&codes[i * bytes], &code, bytes);
  }
  return {format, std::move(shape), Bytes::adopt(std::move(codes))};
}

Tensor bits_tensor(Format format, Shape shape, std::span<const double> values) {
  const Tensor tensor = value_tensor(format, std::move(shape), values);
  return {unsigned_format(bytes_of(format)), tensor.shape(), tensor.codes()};
}

}  // namespace ulpscope
