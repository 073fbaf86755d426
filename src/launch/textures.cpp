#include "launch/textures.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "launch/launch.h"

namespace ulpscope {
namespace {

constexpr auto kTextureFormats = std::to_array<TextureFormat>({
    {"r8unorm", 0x01, Format::u8, 1, "f32"},      {"rgba8unorm", 0x12, Format::u8, 4, "f32"},
    {"rgba8snorm", 0x14, Format::i8, 4, "f32"},   {"rgba8uint", 0x15, Format::u8, 4, "u32"},
    {"rgba8sint", 0x16, Format::i8, 4, "i32"},    {"r16float", 0x07, Format::f16, 1, "f32"},
    {"rg16float", 0x11, Format::f16, 2, "f32"},   {"rgba16float", 0x22, Format::f16, 4, "f32"},
    {"rgba16uint", 0x20, Format::u16, 4, "u32"},  {"rgba16sint", 0x21, Format::i16, 4, "i32"},
    {"r32float", 0x0C, Format::f32, 1, "f32"},    {"rg32float", 0x1D, Format::f32, 2, "f32"},
    {"rgba32float", 0x23, Format::f32, 4, "f32"}, {"r32uint", 0x0D, Format::u32, 1, "u32"},
    {"rg32uint", 0x1E, Format::u32, 2, "u32"},    {"rgba32uint", 0x24, Format::u32, 4, "u32"},
    {"r32sint", 0x0E, Format::i32, 1, "i32"},     {"rg32sint", 0x1F, Format::i32, 2, "i32"},
    {"rgba32sint", 0x25, Format::i32, 4, "i32"},
});

const TextureFormat& texture_format_named(const TomlValue& name) {
  std::vector<std::string_view> names;
  for (const TextureFormat& format : kTextureFormats) {
    if (format.name == name.as_string()) return format;
    names.push_back(format.name);
  }
  fail("line {}: {} is not a format for textures. Use {}.", name.line, quote(name.text), join(names, ", "));
}

void check_texels(const LaunchBuffer& buffer) {
  const TextureFormat& texture = *buffer.texture;
  require((buffer.shape.size() == 2 || buffer.shape.size() == 3) && element_count(buffer.shape) > 0,
          "line {}: the shape of a texture is [height, width] or [height, width, channels], with at least one texel.",
          buffer.line);
  require(buffer.format == texture.format || texture.sampled_as == "u32",
          "line {}: {} stores {}, not {}. Only the uint formats hold packed values of another format.", buffer.line,
          texture.name, name_of(texture.format), name_of(buffer.format));
  require(buffer.channels() * bytes_of(buffer.format) <= static_cast<int64_t>(texture.texel_bytes()),
          "line {}: {} values of {} do not fit the {} bytes of a texel of {}.", buffer.line, buffer.channels(),
          name_of(buffer.format), texture.texel_bytes(), texture.name);
}

}  // namespace

void read_texture_keys(const TomlValue& table, LaunchBuffer& buffer) {
  if (const TomlValue* name = table.find("texture")) {
    buffer.texture = &texture_format_named(*name);
    check_texels(buffer);
  }
  if (const TomlValue* image = table.find("image")) buffer.is_image = image->as_boolean();
  if (!buffer.is_image) return;
  const size_t rank = buffer.shape.size();
  const bool has_fixed_channels = rank == 2 || (rank == 3 && buffer.declared_shape[2].extent);
  require(has_fixed_channels && (buffer.channels() == 1 || buffer.channels() == 3 || buffer.channels() == 4) &&
              (is_float(buffer.format) || buffer.format == Format::u8),
          "line {}: an image is floating-point or u8, and [height, width] or [height, width, 1, 3 or 4].", buffer.line);
}

}  // namespace ulpscope
