#include "io/onnx_tensor.h"

#include <charconv>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/file.h"
#include "io/skipped.h"

namespace ulpscope {
namespace {

namespace fs = std::filesystem;

// Field numbers of TensorProto, from onnx.proto.
enum : uint8_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

// Converts a tensor's typed list to the bytes that raw_data would hold. An entry of an integer list is one code, or one
// byte of packed codes.
Bytes listed_bytes(const Message& tensor, Format format) {
  if (format == Format::f32) return tensor.fixed_width(kFloatData);
  if (format == Format::f64) return tensor.fixed_width(kDoubleData);
  const bool wide_unsigned = format == Format::u32 || format == Format::u64;
  const auto entries = tensor.integers(format == Format::i64 ? kInt64Data : wide_unsigned ? kUint64Data : kInt32Data);
  const size_t width = bytes_of(format);
  std::string codes(entries.size() * width, '\0');
  for (size_t i = 0; i < entries.size(); ++i) std::memcpy(&codes[i * width], &entries[i], width);
  return Bytes::adopt(std::move(codes));
}

size_t external_count(const Message& tensor, std::string_view key, size_t fallback) {
  const auto text = onnx_property(tensor, kExternalData, key);
  if (!text) return fallback;
  size_t count = 0;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), count);
  require(error == std::errc() && end == text->data() + text->size(),
          "the {} of its external data is {}, which is not a number of bytes.", key, quote(*text));
  return count;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path from_folder = file.lexically_relative(folder);
  return !from_folder.empty() && *from_folder.begin() != "..";
}

// A model must not be able to make us read, and then write out, any other file of the user's.
std::string locate(const std::string& owner, std::string_view location) {
  const fs::path relative = fs::path(location).lexically_normal();
  const fs::path folder = fs::path(owner).parent_path();
  const fs::path file = folder / relative;
  require(!location.empty() && location.find('\0') == std::string_view::npos, "its external data names no file.");
  bool inside = relative.is_relative() && *relative.begin() != "..";
  if (inside) {
    std::error_code error;
    const fs::path target = fs::canonical(file, error);
    require(!error, "its external data is in {}, which cannot be found. Copy that file beside the model.",
            quote(file.string()));
    // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
    inside = lies_in(target, fs::canonical(folder / ".", error)) ||
             lies_in(target, fs::canonical(owner, error).parent_path());
  }
  require(inside, "its external data {} is outside the model's folder. Save the model with its data beside it.",
          quote(location));
  return file.string();
}

}  // namespace

std::optional<Format> onnx_format(int64_t data_type) {
  using enum Format;
  static constexpr std::optional<Format> kByNumber[] = {
      {}, f32,  u8,   i8,       u16,  i16,      i32, i64, {},   boolean, f16, f64, u32,  u64,  {},
      {}, bf16, e4m3, e4m3fnuz, e5m2, e5m2fnuz, u4,  i4,  e2m1, e8m0,    u2,  i2,  e2m3, e3m2,
  };
  return data_type >= 0 && data_type < std::ssize(kByNumber) ? kByNumber[data_type] : std::nullopt;
}

std::string onnx_type_name(int64_t data_type) {
  switch (data_type) {
    case 0: return "undefined";
    case 8: return "string";
    case 14: return "complex64";
    case 15: return "complex128";
    default: return fmt::format("number {}", data_type);
  }
}

std::string_view onnx_tensor_name(const Message& tensor) { return tensor.text(kName); }

int64_t onnx_tensor_type(const Message& tensor) { return tensor.integer(kDataType); }

std::optional<std::string_view> onnx_property(const Message& owner, int field, std::string_view key) {
  for (const Message& entry : owner.messages(field)) {
    if (entry.text(1) == key) return entry.text(2);
  }
  return std::nullopt;
}

Tensor OnnxTensorReader::read(const Message& tensor) {
  const std::optional<Format> format = onnx_format(onnx_tensor_type(tensor));
  if (!format) fail("type {} is not supported. Only real numbers are.", onnx_type_name(onnx_tensor_type(tensor)));
  require(!tensor.has(kSegment), "it is one segment of a tensor. Save the tensor whole.");
  Shape shape = tensor.integers(kDims);
  // A list has each 6-bit code as an entry of its own.
  const bool is_listed = tensor.integer(kDataLocation) == 0 && !tensor.has(kRawData);
  const bool is_packed = info(*format).bits < 8 && format != Format::boolean && !(is_listed && info(*format).bits == 6);
  const int64_t count = element_count(shape);
  const int64_t length = is_packed ? (count * info(*format).bits + 7) / 8 : count * bytes_of(*format);
  const Bytes codes = tensor.integer(kDataLocation) != 0 ? external_bytes(tensor, length)
                      : tensor.has(kRawData)             ? tensor.bytes(kRawData)
                                                         : listed_bytes(tensor, *format);
  if (std::cmp_not_equal(codes.size(), length)) {
    fail("{} {} takes {} bytes, but there are {}. Was it saved whole?", name_of(*format), shape_text(shape), length,
         codes.size());
  }
  return is_packed ? bit_packed(*format, std::move(shape), codes) : Tensor(*format, std::move(shape), codes);
}

Bytes OnnxTensorReader::external_bytes(const Message& tensor, int64_t expected_length) {
  const std::string file = locate(path_, onnx_property(tensor, kExternalData, "location").value_or(""));
  if (!mapped_.contains(file)) mapped_[file] = map_file(file);
  const Bytes& contents = mapped_[file];
  const size_t offset = external_count(tensor, "offset", 0);
  const size_t length = external_count(tensor, "length", expected_length);
  require(offset <= contents.size() && length <= contents.size() - offset,
          "it takes {} bytes from byte {} of {}, but that file has {} bytes. Was the copy cut short?", length, offset,
          quote(file), contents.size());
  return contents.slice(offset, length);
}

std::vector<std::string> OnnxTensorReader::files() const {
  std::vector<std::string> paths;
  paths.reserve(mapped_.size());
  for (const auto& [path, contents] : mapped_) paths.push_back(path);
  return paths;
}

Trace read_onnx_tensor(const Bytes& contents, const std::string& path) {
  const Message tensor(contents);
  require(onnx_tensor_type(tensor) != 0, "this is not an ONNX TensorProto. Save one with `onnx.save_tensor`.");
  if (!onnx_format(onnx_tensor_type(tensor))) {
    Trace trace;
    add_unread(
        trace, std::string(onnx_tensor_name(tensor)),
        fmt::format("type {} is not supported. Only real numbers are", onnx_type_name(onnx_tensor_type(tensor))));
    return trace;
  }
  OnnxTensorReader reader(path);
  return {.entries = {{.name = std::string(onnx_tensor_name(tensor)), .tensor = reader.read(tensor)}},
          .ordered = true,
          .files = reader.files()};
}

}  // namespace ulpscope
