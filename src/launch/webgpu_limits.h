#pragma once

// The limits that a WebGPU device has unless its host asks for better ones (WebGPU specification, "Limits").

#include <array>
#include <cstdint>
#include <string_view>

namespace ulpscope {

// The enumerators are in the order of kDefaultLimits.
enum class WebGpuLimit : uint8_t {
  texture_extent,
  groups,
  bindings_in_group,
  sampled_textures,
  samplers,
  storage_buffers,
  storage_textures,
  uniform_buffers,
  uniform_bytes,
  storage_bytes,
  uniform_alignment,
  storage_alignment,
  buffer_bytes,
  workgroup_bytes,
  invocations,
  workgroup_x,
  workgroup_y,
  workgroup_z,
  workgroups,
};

struct NamedLimit {
  std::string_view name;
  int64_t value = 0;

  // A smaller alignment is the better one.
  bool allows(int64_t needed) const { return name.starts_with("min") ? needed >= value : needed <= value; }
};

inline constexpr auto kDefaultLimits = std::to_array<NamedLimit>({
    {"maxTextureDimension2D", 8192},
    {"maxBindGroups", 4},
    {"maxBindingsPerBindGroup", 1000},
    {"maxSampledTexturesPerShaderStage", 16},
    {"maxSamplersPerShaderStage", 16},
    {"maxStorageBuffersPerShaderStage", 8},
    {"maxStorageTexturesPerShaderStage", 4},
    {"maxUniformBuffersPerShaderStage", 12},
    {"maxUniformBufferBindingSize", 64 << 10},
    {"maxStorageBufferBindingSize", 128 << 20},
    {"minUniformBufferOffsetAlignment", 256},
    {"minStorageBufferOffsetAlignment", 256},
    {"maxBufferSize", 256 << 20},
    {"maxComputeWorkgroupStorageSize", 16 << 10},
    {"maxComputeInvocationsPerWorkgroup", 256},
    {"maxComputeWorkgroupSizeX", 256},
    {"maxComputeWorkgroupSizeY", 256},
    {"maxComputeWorkgroupSizeZ", 64},
    {"maxComputeWorkgroupsPerDimension", 65535},
});

using WebGpuLimits = std::array<NamedLimit, kDefaultLimits.size()>;

}  // namespace ulpscope
