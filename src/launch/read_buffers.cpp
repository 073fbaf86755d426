#include "launch/read_buffers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <limits>

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

// The names are in the order of BufferRole.
constexpr auto kRoleNames = std::to_array<std::string_view>({"input", "output", "stage", "scratch"});

BufferRole read_role(const TomlValue& value) {
  const auto* found = std::ranges::find(kRoleNames, value.as_string());
  require(found != kRoleNames.end(), "line {}: {} is not a role. Use {}.", value.line, quote(value.text),
          join(kRoleNames, ", "));
  return static_cast<BufferRole>(found - kRoleNames.begin());
}

void read_shape(const TomlValue& list, const Sizes& sizes, LaunchBuffer& buffer) {
  for (const TomlValue& item : list.as_array()) {
    const std::optional<int64_t> extent = sizes.integer(item, 0, kMaxElements);
    buffer.declared_shape.push_back({extent, extent ? "" : item.text});
    buffer.shape.push_back(extent.value_or(1));
  }
  with_context(fmt::format("line {}", list.line), [&] {
    require(buffer.size_in_bytes() <= kMaxBufferBytes, "{} would take {} bytes, and the limit is {} GiB.",
            quote(buffer.name), buffer.size_in_bytes(), kMaxBufferBytes >> 30);
  });
}

LaunchBuffer read_buffer(const TomlValue& table, const Sizes& sizes, const std::string& folder) {
  table.allow_only({"format", "shape", "role", "file", "fill", "copy_of", "texture", "image"});
  LaunchBuffer buffer{.name = table.key,
                      .role = read_role(table.at("role")),
                      .format = stored_format(table.at("format").as_string(), table.at("format").line),
                      .line = table.line};
  read_shape(table.at("shape"), sizes, buffer);
  read_texture_keys(table, buffer);
  const TomlValue* file = table.find("file");
  const TomlValue* fill = table.find("fill");
  const std::array origins = {file, fill, table.find("copy_of")};
  require(std::ranges::count(origins, nullptr) >= 2, "line {}: {} takes only one of file, fill and copy_of.",
          table.line, quote(buffer.name));
  require(buffer.role != BufferRole::input || (fill == nullptr && table.find("copy_of") == nullptr),
          "line {}: the input {} takes a file as its default. Use the role \"scratch\" with fill or copy_of.",
          table.line, quote(buffer.name));
  if (file != nullptr) buffer.file = std::filesystem::path(folder) / file->as_string();
  if (fill != nullptr) buffer.fill = read_code(*fill, buffer.format, sizes);
  return buffer;
}

}  // namespace

Format stored_format(const std::string& name, int line) {
  const Format format = with_context(fmt::format("line {}", line), [&] { return parse_format(name); });
  require(info(format).bits >= 8 || format == Format::boolean,
          "line {}: kernels pack {} in many ways. Give the packed bytes as u8; `ulpscope layout pack` makes them.",
          line, name_of(format));
  return format;
}

uint64_t read_code(const TomlValue& value, Format format, const Sizes& sizes) {
  if (format == Format::boolean && value.type == TomlValue::Type::boolean) return value.as_boolean() ? 1 : 0;
  if (is_float(format)) {
    const double number = sizes.number(value).value_or(0);
    const uint64_t code = encode(number, format);
    require(std::isfinite(number) == std::isfinite(decode(code, format)), "line {}: {} is beyond the range of {}.",
            value.line, number, name_of(format));
    return code;
  }
  const bool is_signed = info(format).kind == NumberKind::signed_integer;
  // TOML's integers end at the largest i64.
  const int64_t highest =
      std::numeric_limits<int64_t>::max() >> std::max(63 - info(format).bits + (is_signed ? 1 : 0), 0);
  const int64_t whole = sizes.integer(value, is_signed ? -highest - 1 : 0, highest).value_or(0);
  return static_cast<uint64_t>(whole) & (~uint64_t{0} >> (64 - 8 * bytes_of(format)));
}

size_t buffer_named(const TomlValue& name, std::span<const LaunchBuffer> buffers) {
  const auto found = std::ranges::find(buffers, name.as_string(), &LaunchBuffer::name);
  require(found != buffers.end(), "line {}: {} is not under [buffers].", name.line, quote(name.text));
  return found - buffers.begin();
}

std::vector<LaunchBuffer> read_buffers(const TomlValue& table, const Sizes& sizes, const std::string& folder) {
  std::vector<LaunchBuffer> buffers;
  for (const TomlValue& member : table.as_table()) buffers.push_back(read_buffer(member, sizes, folder));
  for (LaunchBuffer& buffer : buffers) {
    const TomlValue* original = table.at(buffer.name).find("copy_of");
    if (original == nullptr) continue;
    buffer.copy_of = buffer_named(*original, buffers);
    require(buffers[*buffer.copy_of].role == BufferRole::input, "line {}: copy_of takes an input, which {} is not.",
            original->line, quote(original->text));
  }
  return buffers;
}

}  // namespace ulpscope
