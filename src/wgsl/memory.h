#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "launch/launch.h"
#include "wgsl/device.h"

namespace ulpscope::wgsl {

// The buffers and textures of a launch on a device. Contents are a tensor's row-major codes, with no padding.
class Memory {
 public:
  // `is_stored` says for each buffer whether a pass takes it as a storage texture.
  Memory(Device& device, const Launch& launch, const std::vector<bool>& is_stored);

  std::span<const Resource> resources() const { return resources_; }
  // Empty `codes` fill the buffer with zeros.
  void write(size_t buffer, std::span<const std::byte> codes);
  std::vector<std::byte> read(size_t buffer);

 private:
  Device& device_;
  const Launch& launch_;
  std::vector<Resource> resources_;
};

}  // namespace ulpscope::wgsl
