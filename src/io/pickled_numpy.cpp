#include "io/pickled_numpy.h"

#include "base/error.h"

namespace ulpscope {
namespace {

using Kind = PickleValue::Kind;

// A dtype is called with its code, or with a class of ml_dtypes. Its state starts with a version and the byte order,
// and has the names of any fields in fourth place.
NumpyLayout layout_of(const PickleValue& dtype) {
  if (dtype.text != "numpy.dtype" || dtype.state == nullptr) return {.type = "of another library"};
  const PickleValue& code = dtype.arguments->item(0);
  if (dtype.state->item(3).kind != Kind::none) return {.type = "structured"};
  return {.type = std::string(code.text),
          .big_endian = dtype.state->item(1).text == ">",
          .stated_format = code.kind == Kind::global ? find_format(code.text) : std::nullopt};
}

// Protocol 2 has no type for bytes. It writes a UTF-8 string with one code point for each byte.
std::string from_code_points(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    const auto first = static_cast<uint8_t>(text[at]);
    if (first < 0x80) {
      bytes += text[at];
    } else {
      require((first & 0xFE) == 0xC2 && ++at < text.size(),
              "its bytes are not encoded as Python does. Is the file damaged?");
      bytes += static_cast<char>(first << 6 | (text[at] & 0x3F));
    }
  }
  return bytes;
}

}  // namespace

std::optional<PickledArray> pickled_array(const PickleValue& call) {
  // The module was numpy.core before NumPy 2.
  if (!call.text.starts_with("numpy.core.") && !call.text.starts_with("numpy._core.")) return std::nullopt;
  const PickleValue& arguments = *call.arguments;
  if (call.text.ends_with(".multiarray.scalar")) {
    return PickledArray{
        .layout = layout_of(arguments.item(0, Kind::call)), .data = &arguments.item(1), .is_scalar = true};
  }
  if (call.text.ends_with(".multiarray._reconstruct") && call.state != nullptr && call.state->items.size() == 5) {
    // The state is (version, shape, dtype, Fortran order, data).
    PickledArray array{layout_of(call.state->item(2, Kind::call)), &call.state->item(4)};
    array.layout.shape = call.state->item(1, Kind::sequence).integers();
    array.layout.fortran_order = call.state->item(3).integer != 0;
    return array;
  }
  if (!call.text.ends_with(".numeric._frombuffer")) return std::nullopt;
  // The arguments are (data, dtype, shape, order), and after the order "K" the axes.
  PickledArray array{layout_of(arguments.item(1, Kind::call)), &arguments.item(0)};
  array.layout.shape = arguments.item(2, Kind::sequence).integers();
  array.layout.fortran_order = arguments.item(3).text == "F";
  if (arguments.items.size() > 4) array.axes = arguments.item(4).integers();
  return array;
}

Bytes pickled_bytes(const PickleValue& value) {
  // Python 2 wrote bytes as strings.
  if (value.kind == Kind::bytes || value.kind == Kind::string) return Bytes::adopt(std::string(value.text));
  require(value.kind == Kind::call, "the pickle does not hold its bytes. Is the file damaged?");
  if (value.arguments->items.empty()) return {};
  return Bytes::adopt(from_code_points(value.arguments->item(0, Kind::string).text));
}

}  // namespace ulpscope
