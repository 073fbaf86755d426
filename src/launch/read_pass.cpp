#include "launch/read_pass.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "launch/read_buffers.h"
#include "launch/wgsl_keys.h"
#include "ptx/program/architecture.h"

namespace ulpscope {
namespace {

Extents3 read_extents(const TomlValue& value, const Extents3& limits, const Sizes& sizes) {
  const std::span<const TomlValue> items = value.type == TomlValue::Type::array ? value.items : std::span(&value, 1);
  require(!items.empty() && items.size() <= 3, "line {}: {} takes one to three extents, as [x, y, z].", value.line,
          quote(value.key));
  Extents3 extents = {1, 1, 1};
  for (size_t axis = 0; axis < items.size(); ++axis) {
    extents[axis] = static_cast<uint32_t>(sizes.integer(items[axis], 1, limits[axis]).value_or(1));
  }
  return extents;
}

class ArgumentReader {
 public:
  ArgumentReader(std::span<const LaunchBuffer> buffers, const Sizes& sizes) : buffers_(buffers), sizes_(sizes) {}

  PassArgument read(const TomlValue& value) const {
    if (value.type == TomlValue::Type::array) return read_struct(value);
    const ArgumentField field = read_field(value);
    const size_t size = bytes_of(field.format);
    return {{field}, size, size};
  }

 private:
  PassArgument read_struct(const TomlValue& list) const {
    require(!list.items.empty(), "line {}: a struct among the arguments needs at least one field.", list.line);
    PassArgument whole;
    for (const TomlValue& item : list.items) {
      const PassArgument member = read(item);
      const size_t start = aligned_up(whole.size, member.alignment);
      for (ArgumentField field : member.fields) {
        field.offset += start;
        whole.fields.push_back(field);
      }
      whole.size = start + member.size;
      whole.alignment = std::max(whole.alignment, member.alignment);
    }
    whole.size = aligned_up(whole.size, whole.alignment);
    return whole;
  }

  ArgumentField read_field(const TomlValue& value) const {
    if (value.type == TomlValue::Type::string) return {.buffer = buffer_named(value, buffers_)};
    const bool is_table = value.type == TomlValue::Type::table;
    if (is_table && value.find("buffer") != nullptr) return read_pointer(value);
    require(is_table && value.items.size() == 1,
            "line {}: an argument is the name of a buffer, or a number with its format, as in {{ i32 = 100 }}.",
            value.line);
    const TomlValue& number = value.items[0];
    const Format format = stored_format(number.key, number.line);
    return {.format = format, .code = read_code(number, format, sizes_)};
  }

  ArgumentField read_pointer(const TomlValue& table) const {
    table.allow_only({"buffer", "offset"});
    const size_t index = buffer_named(table.at("buffer"), buffers_);
    const TomlValue* offset = table.find("offset");
    const int64_t elements = offset == nullptr ? 0 : sizes_.integer(*offset, 0, kMaxElements).value_or(0);
    return {.buffer = index, .code = static_cast<uint64_t>(elements) * bytes_of(buffers_[index].format)};
  }

  std::span<const LaunchBuffer> buffers_;
  const Sizes& sizes_;
};

void read_cuda_keys(const TomlValue& table, const ArgumentReader& reader, const Sizes& sizes, Pass& pass) {
  table.allow_only({"source", "entry", "name", "grid", "block", "shared_memory", "args", "stages", "default_of",
                    "nvcc_flags", "symbols"});
  const Extents3 block = read_extents(table.at("block"), ptx::kLargestBlock, sizes);
  const uint32_t threads = block[0] * block[1] * block[2];
  require(threads <= ptx::kMostBlockThreads, "line {}: a block has at most {} threads, not {}.", table.at("block").line,
          ptx::kMostBlockThreads, threads);
  pass.block = block;
  if (const TomlValue* bytes = table.find("shared_memory")) {
    pass.shared_memory =
        static_cast<uint32_t>(sizes.integer(*bytes, 0, ptx::architecture_of(nullptr).block_shared_bytes).value_or(0));
  }
  if (const TomlValue* flags = table.find("nvcc_flags")) {
    for (const TomlValue& flag : flags->as_array()) pass.nvcc_flags.push_back(flag.as_string());
  }
  for (const TomlValue& argument : table.at("args").as_array()) pass.arguments.push_back(reader.read(argument));
}

void read_wgsl_keys(const TomlValue& table, const ArgumentReader& reader, const Sizes& sizes, Pass& pass) {
  table.allow_only(
      {"source", "entry", "name", "grid", "block", "args", "bindings", "overrides", "stages", "default_of"});
  if (const TomlValue* block = table.find("block")) pass.block = read_extents(*block, ptx::kLargestGrid, sizes);
  if (const TomlValue* overrides = table.find("overrides")) pass.overrides = read_overrides(*overrides, sizes);
  const TomlValue* named = table.find("bindings");
  require((named == nullptr) != (table.find("args") == nullptr),
          "line {}: a pass has either args, in the order of the shader's bindings, or bindings, by their names.",
          table.line);
  for (const TomlValue& value : named == nullptr ? table.at("args").as_array() : named->as_table()) {
    const bool is_sampler = value.type == TomlValue::Type::table && value.find("sampler") != nullptr;
    pass.arguments.push_back(is_sampler ? PassArgument{.sampler = read_sampler(value)} : reader.read(value));
    if (named != nullptr) pass.arguments.back().name = value.key;
  }
}

std::vector<NamedBuffer> read_named_buffers(const TomlValue* table, std::span<const LaunchBuffer> buffers) {
  if (table == nullptr) return {};
  std::vector<NamedBuffer> named;
  for (const TomlValue& item : table->as_table()) named.push_back({item.key, buffer_named(item, buffers)});
  return named;
}

size_t read_default_of(const TomlValue& name, std::span<const LaunchBuffer> buffers) {
  const size_t index = buffer_named(name, buffers);
  require(buffers[index].role == BufferRole::input && buffers[index].file.empty(),
          "line {}: default_of takes an input that has no file, which {} is not.", name.line, quote(name.text));
  return index;
}

}  // namespace

KernelLanguage language_of(const Pass& pass) {
  const std::string extension = extension_of(pass.source);
  if (extension == "wgsl") return KernelLanguage::wgsl;
  require(extension == "ptx" || extension == "cu", "line {}: the source {} is not a .ptx, .cu or .wgsl file.",
          pass.line, quote(pass.source));
  return KernelLanguage::ptx;
}

Pass read_pass(const TomlValue& table, std::span<const LaunchBuffer> buffers, const Sizes& sizes,
               const std::string& folder) {
  Pass pass{.source = std::filesystem::path(folder) / table.at("source").as_string(), .line = table.line};
  const auto read_own_keys = language_of(pass) == KernelLanguage::ptx ? read_cuda_keys : read_wgsl_keys;
  read_own_keys(table, ArgumentReader(buffers, sizes), sizes, pass);
  pass.entry = table.at("entry").as_string();
  pass.name = table.find("name") == nullptr ? pass.entry : table.at("name").as_string();
  pass.grid = read_extents(table.at("grid"), ptx::kLargestGrid, sizes);
  if (const TomlValue* input = table.find("default_of")) pass.default_of = read_default_of(*input, buffers);
  pass.snapshots = read_named_buffers(table.find("stages"), buffers);
  pass.symbols = read_named_buffers(table.find("symbols"), buffers);
  return pass;
}

}  // namespace ulpscope
