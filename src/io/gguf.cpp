#include "io/gguf.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "io/byte_reader.h"
#include "io/encodings.h"
#include "io/file.h"
#include "io/ggml_blocks.h"
#include "io/names.h"
#include "io/skipped.h"

namespace ulpscope {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr uint32_t kDefaultAlignment = 32;

// These are the types of metadata values. kValueBytes gives the size of each type, or 0 where it varies.
constexpr uint32_t kUint16 = 2;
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

struct Metadata {
  uint32_t alignment = kDefaultAlignment;
  // Shards count from 0 here, and from 1 in their names.
  int shard = 0;
  int shard_count = 0;
};

Metadata read_metadata(ByteReader& reader, uint64_t count, Trace& trace) {
  Metadata metadata;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string_view key = reader.counted<uint64_t>();
    with_context("key " + quote(key.substr(0, 100)), [&] {
      const auto type = reader.read<uint32_t>();
      if (key == "general.alignment") {
        metadata.alignment = reader.read<uint32_t>();
        require(type == kUint32 && std::has_single_bit(metadata.alignment), "it must be a 32-bit power of two.");
      } else if (key == "split.no" || key == "split.count") {
        require(type == kUint16, "it must be a 16-bit number.");
        (key == "split.no" ? metadata.shard : metadata.shard_count) = reader.read<uint16_t>();
      } else if (type == kUint32) {
        trace.metadata[std::string(key)] = std::to_string(reader.read<uint32_t>());
      } else if (type == kString) {
        trace.metadata[std::string(key)] = reader.counted<uint64_t>();
      } else {
        skip_values(reader, type, 1, 0);
      }
    });
  }
  return metadata;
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

void add_gguf_tensor(const TensorInfo& tensor, const Bytes& data, bool big_endian, Trace& trace) {
  const std::string name(tensor.name);
  const auto* plain = std::ranges::find(kPlainTypes, tensor.type, &PlainType::id);
  const GgmlBlockType* blocks = find_ggml_block_type(tensor.type);
  if (plain != std::end(kPlainTypes)) {
    const Tensor stored = reinterpreted(byte_tensor(data), plain->format, tensor.shape);
    trace.entries.push_back({name, big_endian ? byte_swapped(stored) : stored});
  } else if (blocks == nullptr) {
    add_unread(trace, name,
               fmt::format("{} is no known ggml type. Is the file damaged, or from a newer ggml?", tensor.type));
  } else if (blocks->dequantise == nullptr) {
    add_unread(trace, name, fmt::format("the type {} is not supported. Save it as another type", blocks->name));
  } else if (big_endian) {
    add_unread(
        trace, name,
        fmt::format("{} is not supported in a big-endian file. Convert the file to little-endian", blocks->name));
  } else {
    trace.entries.push_back({name, dequantised(*blocks, tensor.shape, data)});
  }
}

// Adds the tensors of one file.
Metadata add_shard(const Bytes& contents, Trace& trace) {
  if (!is_gguf(contents.text()))
    fail("this is not a GGUF file: it starts with {}.", quote(contents.text().substr(0, 8)));
  ByteReader reader(contents.text());
  reader.take(kMagic.size());
  const bool big_endian = read_version(reader);
  const uint64_t tensor_count = read_count(reader, "tensors");
  require_tensor_count(trace.entries.size() + tensor_count);
  const Metadata metadata = read_metadata(reader, read_count(reader, "metadata values"), trace);
  const uint64_t alignment = metadata.alignment;
  std::vector<TensorInfo> tensors;
  // No room is reserved, since the count may be false.
  while (tensors.size() < tensor_count) tensors.push_back(read_tensor_info(reader));
  const uint64_t start =
      std::min<uint64_t>((reader.position() + alignment - 1) / alignment * alignment, contents.size());

  for (const TensorInfo& tensor : tensors) {
    with_context("tensor " + quote(tensor.name), [&] {
      const uint64_t size = contents.size() - start;
      require(tensor.offset <= size,
              "it starts at byte {} of the data, but the file has only {} bytes of data. Was the copy cut short?",
              tensor.offset, size);
      add_gguf_tensor(tensor, contents.slice(start + tensor.offset, size - tensor.offset), big_endian, trace);
    });
  }
  return metadata;
}

// Returns the end of a shard's file name, as llama.cpp and the gguf package write it.
std::string shard_ending(int shard, int count) { return fmt::format("-{:05}-of-{:05}.gguf", shard + 1, count); }

Trace read_all_shards(const std::string& path, const Metadata& own) {
  const std::string stem = path.substr(0, path.size() - shard_ending(own.shard, own.shard_count).size());
  Trace trace;
  for (int shard = 0; shard < own.shard_count; ++shard) {
    const std::string file = stem + shard_ending(shard, own.shard_count);
    require(path_exists(file), "its shard {} is missing. Copy all {} shards into one folder.", file, own.shard_count);
    const Metadata found = with_context(file, [&] { return add_shard(map_file(file), trace); });
    require(found.shard == shard && found.shard_count == own.shard_count,
            "{} says that it is shard {} of {}. Are the shards from one save?", file, found.shard + 1,
            found.shard_count);
    if (shard != own.shard) trace.files.push_back(file);
  }
  return trace;
}

}  // namespace

bool is_gguf(std::string_view contents) { return contents.starts_with(kMagic); }

Trace read_gguf(const Bytes& contents, const std::string& path) {
  Trace trace;
  const Metadata own = add_shard(contents, trace);
  if (own.shard_count > 1) {
    const std::string ending = shard_ending(own.shard, own.shard_count);
    if (path.ends_with(ending) && own.shard < own.shard_count) {
      trace = read_all_shards(path, own);
    } else {
      add_unread(trace, "other shards", fmt::format("they are found only if this file's name ends in {}", ending));
    }
  }
  keep_written_order(trace);
  return trace;
}

}  // namespace ulpscope
