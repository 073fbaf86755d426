#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launch/launch.h"
#include "wgsl/library.h"

namespace ulpscope::wgsl {

// A buffer or a texture on the device.
struct Resource {
  native::Handle handle = nullptr;
  // A texture's view. This is null for a buffer.
  native::Handle view = nullptr;
  native::Extent extent;
  // The size in bytes. A texture counts as its rows of whole texels, with no gaps.
  size_t size = 0;
};

// One binding of a pipeline.
struct Slot {
  uint32_t group = 0;
  native::LayoutEntry layout;
  native::GroupEntry entry;
};

struct Program {
  native::Handle pipeline = nullptr;
  std::vector<native::Handle> groups;
};

// A WebGPU device. Each function finishes its work before it returns, and throws what WebGPU objects to. Nothing is
// released: the device has a process of its own (see worker.h), and ends with it.
class Device {
 public:
  // `wanted` is "gpu", "cpu", a part of an adapter's name, or empty for the best adapter.
  explicit Device(std::string_view wanted);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  const std::string& name() const { return name_; }
  const native::Limits& limits() const { return limits_; }
  bool has(native::Feature feature) const;

  // Buffers and textures start as zeros. A buffer's size is rounded up to whole words.
  Resource create_buffer(std::string_view label, size_t size);
  Resource create_texture(std::string_view label, const TextureFormat& format, native::Extent extent, bool is_stored);
  native::Handle create_sampler(const TextureSampler& sampler);
  // `bytes` has the resource's size.
  void write(const Resource& resource, std::span<const std::byte> bytes);
  std::vector<std::byte> read(const Resource& resource);

  // `path` is for messages, which give the line.
  native::Handle compile(std::string_view source, const std::string& path);
  Program link(native::Handle module, std::string_view entry, std::span<const native::Constant> constants,
               std::span<const Slot> slots);
  void dispatch(const Program& program, const Extents3& grid);

 private:
  void open(native::Handle adapter);
  void submit(native::Handle encoder);
  void throw_complaint();

  native::Library api_;
  std::string name_;
  native::Limits limits_{};
  std::vector<native::Feature> features_;
  native::Handle device_ = nullptr;
  native::Handle queue_ = nullptr;
  // The first error that WebGPU has reported and that has not been thrown yet.
  std::string complaint_;
};

}  // namespace ulpscope::wgsl
