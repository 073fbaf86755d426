#pragma once

// The part of wgpu-native's C interface that a launch needs. It is looked up at run time, so that ulpscope builds and
// exports without it. Layouts and constants are those of webgpu.h and wgpu.h in release 27; other releases differ.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ulpscope::wgsl::native {

// Any of WebGPU's objects.
using Handle = void*;

struct Text {
  const char* data = nullptr;
  size_t length = 0;

  Text() = default;
  explicit Text(std::string_view text) : data(text.data()), length(text.size()) {}
  std::string_view view() const { return {data, length}; }
};

struct Chain {
  const Chain* next = nullptr;
  uint32_t type = 0;
};

// What most descriptors start with.
struct Header {
  const Chain* next = nullptr;
  Text label;
};

template <typename Function>
struct Callback {
  const Chain* next = nullptr;
  uint32_t mode = 2;  // AllowProcessEvents
  Function* function = nullptr;
  void* context = nullptr;
  void* second_context = nullptr;
};

using DeviceReady = void(uint32_t status, Handle device, Text message, void* context, void*);
using DeviceTrouble = void(const Handle* device, uint32_t kind, Text message, void* context, void*);
using BufferMapped = void(uint32_t status, Text message, void* context, void*);

inline constexpr uint32_t kSuccess = 1;

struct InstanceExtras {
  Chain chain{.type = 0x30006};
  // This selects only Vulkan, since the OpenGL back end lacks f16 and subgroups.
  uint64_t backends = 1;
  // This flag is DiscardHalLabels. With no flag at all, the library would choose its own.
  uint64_t flags = 4;
  // Options of other back ends.
  std::array<uint64_t, 7> unused{};
};

struct InstanceDescriptor {
  const Chain* next = nullptr;
  std::array<uint64_t, 3> capabilities{};
};

enum class AdapterType : uint32_t { discrete = 1, integrated, cpu, unknown };

struct AdapterInfo {
  Chain* next = nullptr;
  Text vendor, architecture, device, description;
  uint32_t backend = 0;
  AdapterType type = AdapterType::unknown;
  uint32_t vendor_id = 0, device_id = 0;
};

struct Limits {
  Chain* next = nullptr;
  uint32_t texture_1d, texture_2d, texture_3d, texture_layers, groups;
  std::array<uint32_t, 9> counts_of_bindings;
  uint64_t uniform_binding_size, storage_binding_size;
  uint32_t uniform_alignment, storage_alignment, vertex_buffers;
  uint64_t buffer_size;
  std::array<uint32_t, 5> of_rendering;
  uint32_t workgroup_storage_size, workgroup_invocations;
  std::array<uint32_t, 3> workgroup_size;
  uint32_t workgroups_per_dimension;
};

enum class Feature : uint32_t {
  f16 = 0xA,
  float32_filterable = 0xD,
  adapter_texture_formats = 0x30002,
  f64 = 0x3001D,
  subgroup = 0x30021,
  subgroup_barrier = 0x30023,
  int64 = 0x30026,
};

struct DeviceDescriptor {
  Header header;
  size_t feature_count = 0;
  const Feature* features = nullptr;
  const Limits* limits = nullptr;
  Header queue;
  Callback<DeviceTrouble> on_loss;
  // The callback for errors, which has no mode.
  const Chain* error_next = nullptr;
  DeviceTrouble* on_error = nullptr;
  void* error_context = nullptr;
  void* second_error_context = nullptr;
};

inline constexpr uint64_t kBufferMapRead = 0x1, kBufferCopySource = 0x4, kBufferCopyTarget = 0x8;
inline constexpr uint64_t kBufferUniform = 0x40, kBufferStorage = 0x80;
inline constexpr uint64_t kTextureCopySource = 0x1, kTextureCopyTarget = 0x2;
inline constexpr uint64_t kTextureSampled = 0x4, kTextureStorage = 0x8;

struct BufferDescriptor {
  Header header;
  uint64_t usage = 0;
  uint64_t size = 0;
  uint32_t is_mapped = 0;
};

struct Extent {
  uint32_t width = 1, height = 1, depth = 1;
};

struct TextureDescriptor {
  Header header;
  uint64_t usage = 0;
  uint32_t dimension = 2;
  Extent size;
  uint32_t format = 0;
  uint32_t mip_levels = 1, samples = 1;
  size_t view_format_count = 0;
  const uint32_t* view_formats = nullptr;
};

// WebGPU's rule for the rows of a texture that is copied to a buffer.
inline constexpr size_t kCopiedRowAlignment = 256;

struct TexelLayout {
  uint64_t offset = 0;
  uint32_t bytes_per_row = 0, rows = 0;
};

struct TexelsInBuffer {
  TexelLayout layout;
  Handle buffer = nullptr;
};

struct TexelsInTexture {
  Handle texture = nullptr;
  uint32_t mip_level = 0;
  std::array<uint32_t, 3> origin{};
  uint32_t aspect = 1;  // All
};

struct SamplerDescriptor {
  Header header;
  // 1 clamps to the edge, 2 repeats and 3 mirrors.
  std::array<uint32_t, 3> address{};
  // The filters for magnifying, for minifying and between mip levels. 1 is nearest and 2 linear.
  std::array<uint32_t, 3> filter{};
  float finest_level = 0, coarsest_level = 32;
  uint32_t compare = 0;
  uint16_t anisotropy = 1;
};

struct ShaderSource {
  Chain chain{.type = 2};  // WGSL
  Text code;
};

enum class BufferUse : uint32_t { none = 0, uniform = 2, storage, read_only_storage };
enum class SamplerUse : uint32_t { none = 0, filtering = 2, non_filtering };
enum class SampleType : uint32_t { none = 0, filterable = 2, unfilterable, sint = 5, uint };
enum class StorageAccess : uint32_t { none = 0, write = 2, read, read_write };

// Exactly one of the four parts is not `none`. Each view dimension is 2D.
struct LayoutEntry {
  const Chain* next = nullptr;
  uint32_t binding = 0;
  uint64_t visibility = 4;  // Compute
  struct {
    const Chain* next = nullptr;
    BufferUse use = BufferUse::none;
    uint32_t has_dynamic_offset = 0;
    uint64_t least_size = 0;
  } buffer;
  struct {
    const Chain* next = nullptr;
    SamplerUse use = SamplerUse::none;
  } sampler;
  struct {
    const Chain* next = nullptr;
    SampleType type = SampleType::none;
    uint32_t dimension = 2, is_multisampled = 0;
  } texture;
  struct {
    const Chain* next = nullptr;
    StorageAccess access = StorageAccess::none;
    uint32_t format = 0, dimension = 2;
  } storage_texture;
};

struct GroupEntry {
  const Chain* next = nullptr;
  uint32_t binding = 0;
  Handle buffer = nullptr;
  uint64_t offset = 0, size = 0;
  Handle sampler = nullptr;
  Handle view = nullptr;
};

// The descriptor of a bind group's layout, or of a pipeline's.
template <typename Item>
struct ListDescriptor {
  Header header;
  size_t count = 0;
  const Item* items = nullptr;
};

struct GroupDescriptor {
  Header header;
  Handle layout = nullptr;
  size_t count = 0;
  const GroupEntry* entries = nullptr;
};

struct Constant {
  const Chain* next = nullptr;
  Text key;
  double value = 0;
};

struct PipelineDescriptor {
  Header header;
  Handle layout = nullptr;
  const Chain* stage_next = nullptr;
  Handle module = nullptr;
  Text entry;
  size_t constant_count = 0;
  const Constant* constants = nullptr;
};

// Where a function returns a future, this release has already called back, or does so in `poll`.
struct Library {
  Handle (*create_instance)(const InstanceDescriptor*);
  size_t (*enumerate_adapters)(Handle instance, const void* options, Handle* adapters);
  uint32_t (*adapter_info)(Handle adapter, AdapterInfo*);
  uint32_t (*adapter_limits)(Handle adapter, Limits*);
  uint32_t (*has_feature)(Handle adapter, Feature);
  uint64_t (*request_device)(Handle adapter, const DeviceDescriptor*, Callback<DeviceReady>);
  Handle (*get_queue)(Handle device);
  uint32_t (*poll)(Handle device, uint32_t waits, const uint64_t* submission);

  Handle (*create_buffer)(Handle device, const BufferDescriptor*);
  Handle (*create_texture)(Handle device, const TextureDescriptor*);
  Handle (*create_view)(Handle texture, const void* descriptor);
  Handle (*create_sampler)(Handle device, const SamplerDescriptor*);
  Handle (*create_module)(Handle device, const Header*);
  Handle (*create_group_layout)(Handle device, const ListDescriptor<LayoutEntry>*);
  Handle (*create_pipeline_layout)(Handle device, const ListDescriptor<Handle>*);
  Handle (*create_pipeline)(Handle device, const PipelineDescriptor*);
  Handle (*create_group)(Handle device, const GroupDescriptor*);

  void (*write_buffer)(Handle queue, Handle buffer, uint64_t offset, const void* data, size_t size);
  void (*write_texture)(Handle queue, const TexelsInTexture*, const void* data, size_t size, const TexelLayout*,
                        const Extent*);
  uint64_t (*map_buffer)(Handle buffer, uint64_t mode, size_t offset, size_t size, Callback<BufferMapped>);
  const void* (*mapped_range)(Handle buffer, size_t offset, size_t size);
  void (*destroy_buffer)(Handle buffer);

  Handle (*create_encoder)(Handle device, const Header*);
  Handle (*begin_pass)(Handle encoder, const void* descriptor);
  void (*set_pipeline)(Handle pass, Handle pipeline);
  void (*set_group)(Handle pass, uint32_t index, Handle group, size_t offset_count, const uint32_t* offsets);
  void (*dispatch)(Handle pass, uint32_t x, uint32_t y, uint32_t z);
  void (*end_pass)(Handle pass);
  void (*copy_buffer)(Handle encoder, Handle from, uint64_t offset, Handle to, uint64_t to_offset, uint64_t size);
  void (*copy_texture)(Handle encoder, const TexelsInTexture*, const TexelsInBuffer*, const Extent*);
  Handle (*finish)(Handle encoder, const Header*);
  void (*submit)(Handle queue, size_t count, const Handle* commands);
};

// Throws, and says how to get it, if no copy of release 27 is found.
Library load_library();

}  // namespace ulpscope::wgsl::native
