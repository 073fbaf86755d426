#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/toml.h"
#include "numeric/format.h"

namespace ulpscope {

struct LaunchBuffer;

// One of WebGPU's formats for texels.
struct TextureFormat {
  std::string_view name;
  // Its number in webgpu.h.
  uint32_t code = 0;
  // What each channel stores.
  Format format = Format::u32;
  int channels = 0;
  // The T of a texture_2d<T> that reads it.
  std::string_view sampled_as;

  size_t texel_bytes() const { return static_cast<size_t>(channels) * bytes_of(format); }
};

// Reads the keys `texture` and `image` of a buffer whose format and shape have been read.
void read_texture_keys(const TomlValue& table, LaunchBuffer& buffer);

}  // namespace ulpscope
