#include "wgsl/memory.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::wgsl {
namespace {

Resource create_resource(Device& device, const LaunchBuffer& buffer, bool is_stored) {
  const native::Limits& limits = device.limits();
  if (buffer.texture == nullptr) {
    require(buffer.size_in_bytes() <= limits.buffer_size, "it has {} bytes, and {} allows {}.", buffer.size_in_bytes(),
            device.name(), limits.buffer_size);
    return device.create_buffer(buffer.name, buffer.size_in_bytes());
  }
  const int64_t height = buffer.shape[0];
  const int64_t width = buffer.shape[1];
  require(std::max(height, width) <= limits.texture_2d, "it is {} texels wide and {} high, and {} allows {} each way.",
          width, height, device.name(), limits.texture_2d);
  // A texture is copied to and from the device through one buffer, so it must fit in one.
  require(aligned_up(width * buffer.texture->texel_bytes(), native::kCopiedRowAlignment) * height <= limits.buffer_size,
          "its texels take more than the {} bytes that {} allows.", limits.buffer_size, device.name());
  return device.create_texture(buffer.name, *buffer.texture,
                               {static_cast<uint32_t>(width), static_cast<uint32_t>(height)}, is_stored);
}

// Copies the start of each of `count` equal parts of `from` to the start of the same part of `to`.
void copy_parts(std::span<const std::byte> from, std::span<std::byte> to, size_t count) {
  const size_t from_size = from.size() / count;
  const size_t to_size = to.size() / count;
  const size_t size = std::min(from_size, to_size);
  for (size_t i = 0; size > 0 && i < count; ++i) std::memcpy(&to[i * to_size], &from[i * from_size], size);
}

// Returns the number of parts for copy_parts. A buffer counts as one part, which may be padded to a whole word.
size_t texel_count(const Resource& resource) { return size_t{resource.extent.width} * resource.extent.height; }

}  // namespace

Memory::Memory(Device& device, const Launch& launch, const std::vector<bool>& is_stored)
    : device_(device), launch_(launch) {
  for (size_t i = 0; i < launch.buffers.size(); ++i) {
    const LaunchBuffer& buffer = launch.buffers[i];
    resources_.push_back(with_context(fmt::format("line {}: {}", buffer.line, quote(buffer.name)),
                                      [&] { return create_resource(device, buffer, is_stored[i]); }));
  }
}

void Memory::write(size_t buffer, std::span<const std::byte> codes) {
  std::vector<std::byte> padded(resources_[buffer].size);
  copy_parts(codes, padded, texel_count(resources_[buffer]));
  device_.write(resources_[buffer], padded);
}

std::vector<std::byte> Memory::read(size_t buffer) {
  std::vector<std::byte> codes(launch_.buffers[buffer].size_in_bytes());
  copy_parts(device_.read(resources_[buffer]), codes, texel_count(resources_[buffer]));
  return codes;
}

}  // namespace ulpscope::wgsl
