#include "io/gguf.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "io/byte_reader.h"
#include "io/encodings.h"
#include "io/ggml_blocks.h"
#include "io/names.h"

namespace ulpscope {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr uint32_t kDefaultAlignment = 32;

// Types of metadata values, and the size of each; 0 where it varies.
constexpr uint32_t kUint32 = 4;
constexpr uint32_t kString = 8;
constexpr uint32_t kArray = 9;
constexpr uint64_t kValueBytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
constexpr int kMaxArrayDepth = 16;

struct PlainType {
  uint32_t id;
  Format format;
};

constexpr PlainType kPlainTypes[] = {{0, Format::f32},  {1, Format::f16},  {24, Format::i8},  {25, Format::i16},
                                     {26, Format::i32}, {27, Format::i64}, {28, Format::f64}, {30, Format::bf16}};

struct TensorInfo {
  std::string_view name;
  Shape shape;
  uint32_t type = 0;
  uint64_t offset = 0;
};

// Returns whether the file is big-endian. Only the version shows that, as a number too large to be one.
bool read_version(ByteReader& reader) {
  auto version = reader.read<uint32_t>();
  const bool big_endian = version % 0x10000 == 0;
  if (big_endian) {
    reader.set_big_endian();
    version = __builtin_bswap32(version);
  }
  require(version == 2 || version == 3, "this is version {} of GGUF, and 2 and 3 are supported.", version);
  return big_endian;
}

uint64_t read_count(ByteReader& reader, std::string_view things) {
  const auto count = reader.read<uint64_t>();
  require(count <= reader.rest().size(), "the header claims {} {}, but only {} bytes follow. Was the copy cut short?",
          count, things, reader.rest().size());
  return count;
}

void skip_values(ByteReader& reader, uint32_t type, uint64_t count, int depth) {
  require(type < std::size(kValueBytes), "{} is no type of value. Is the file damaged?", type);
  require(depth <= kMaxArrayDepth, "arrays are nested more than {} deep.", kMaxArrayDepth);
  reader.take(count * kValueBytes[type]);
  for (uint64_t i = 0; i < count && type == kString; ++i) reader.counted<uint64_t>();
  for (uint64_t i = 0; i < count && type == kArray; ++i) {
    const auto item_type = reader.read<uint32_t>();
    skip_values(reader, item_type, read_count(reader, "items"), depth + 1);
  }
}

// Returns the alignment of the data, which is all that matters here.
uint32_t read_metadata(ByteReader& reader, uint64_t count) {
  uint32_t alignment = kDefaultAlignment;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string_view key = reader.counted<uint64_t>();
    with_context("key " + quote(key.substr(0, 100)), [&] {
      const auto type = reader.read<uint32_t>();
      if (key != "general.alignment") return skip_values(reader, type, 1, 0);
      alignment = reader.read<uint32_t>();
      require(type == kUint32 && std::has_single_bit(alignment), "it must be a 32-bit power of two.");
    });
  }
  return alignment;
}

TensorInfo read_tensor_info(ByteReader& reader) {
  TensorInfo tensor{reader.counted<uint64_t>()};
  const auto rank = reader.read<uint32_t>();
  if (rank > kMaxRank) fail("tensor {} claims {} axes. Is the file damaged?", quote(tensor.name.substr(0, 100)), rank);
  tensor.shape.resize(rank);
  for (size_t axis = rank; axis-- > 0;) tensor.shape[axis] = reader.read<int64_t>();
  tensor.type = reader.read<uint32_t>();
  tensor.offset = reader.read<uint64_t>();
  return tensor;
}

Tensor tensor_at(const TensorInfo& tensor, const Bytes& data, bool big_endian, const std::string& where) {
  const auto* plain = std::ranges::find(kPlainTypes, tensor.type, &PlainType::id);
  if (plain != std::end(kPlainTypes)) {
    const Tensor stored = reinterpreted(byte_tensor(data), plain->format, tensor.shape);
    return big_endian ? byte_swapped(stored) : stored;
  }
  const GgmlBlockType* blocks = find_ggml_block_type(tensor.type);
  require(blocks != nullptr, "{} is no known ggml type. Is the file damaged, or from a newer ggml?", tensor.type);
  require(!big_endian, "{} is not supported in a big-endian file. Convert the file to little-endian.", blocks->name);
  return dequantised(*blocks, tensor.shape, data, where);
}

}  // namespace

bool is_gguf(std::string_view contents) { return contents.starts_with(kMagic); }

Trace read_gguf(const Bytes& contents, const std::string& path) {
  if (!is_gguf(contents.text()))
    fail("this is not a GGUF file: it starts with {}.", quote(contents.text().substr(0, 8)));
  ByteReader reader(contents.text());
  reader.take(kMagic.size());
  const bool big_endian = read_version(reader);
  const uint64_t tensor_count = read_count(reader, "tensors");
  require_tensor_count(tensor_count);
  const uint64_t alignment = read_metadata(reader, read_count(reader, "metadata values"));
  std::vector<TensorInfo> tensors;
  // No room is reserved, since the count may be false.
  while (tensors.size() < tensor_count) tensors.push_back(read_tensor_info(reader));
  const uint64_t start =
      std::min<uint64_t>((reader.position() + alignment - 1) / alignment * alignment, contents.size());

  Trace trace;
  for (const TensorInfo& tensor : tensors) {
    const std::string where = "tensor " + quote(tensor.name);
    with_context(where, [&] {
      const uint64_t size = contents.size() - start;
      require(tensor.offset <= size,
              "it starts at byte {} of the data, but the file has only {} bytes of data. Was the copy cut short?",
              tensor.offset, size);
      const Bytes data = contents.slice(start + tensor.offset, size - tensor.offset);
      trace.entries.push_back(
          {std::string(tensor.name), tensor_at(tensor, data, big_endian, fmt::format("{}: {}", path, where))});
    });
  }
  keep_written_order(trace);
  return trace;
}

}  // namespace ulpscope
