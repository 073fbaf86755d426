#include "wgsl/device.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "wgsl/messages.h"

namespace ulpscope::wgsl {
namespace {

using native::AdapterType;
using native::Feature;
using native::Handle;
using native::Text;

// A shader may use whichever of these the adapter has.
constexpr Feature kOptionalFeatures[] = {Feature::f16,  Feature::float32_filterable, Feature::adapter_texture_formats,
                                         Feature::f64,  Feature::subgroup,           Feature::subgroup_barrier,
                                         Feature::int64};

struct Adapter {
  Handle handle = nullptr;
  AdapterType type = AdapterType::unknown;
  std::string name;

  // Lower is better. An unknown type is a virtual GPU, as a rule.
  uint32_t rank() const { return type == AdapterType::cpu ? UINT32_MAX : static_cast<uint32_t>(type); }

  bool answers_to(std::string_view wanted) const {
    if (wanted == "cpu" || wanted == "gpu") return (type == AdapterType::cpu) == (wanted == "cpu");
    const auto alike = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
    return wanted.empty() || !std::ranges::search(name, wanted, alike).empty();
  }
};

std::vector<Adapter> list_adapters(const native::Library& api) {
  const native::InstanceExtras extras;
  const native::InstanceDescriptor descriptor{.next = &extras.chain};
  Handle instance = api.create_instance(&descriptor);
  std::vector<Handle> handles(api.enumerate_adapters(instance, nullptr, nullptr));
  if (!handles.empty()) api.enumerate_adapters(instance, nullptr, handles.data());
  std::vector<Adapter> adapters;
  for (Handle handle : handles) {
    native::AdapterInfo about;
    api.adapter_info(handle, &about);
    adapters.push_back({handle, about.type, fmt::format("{} with {}", about.device.view(), about.description.view())});
  }
  std::ranges::stable_sort(adapters, {}, &Adapter::rank);
  return adapters;
}

Adapter choose_adapter(const std::vector<Adapter>& adapters, std::string_view wanted) {
  require(!adapters.empty(),
          "WebGPU finds no Vulkan driver. Install your GPU's, or Mesa's for the CPU: apt install libvulkan1 "
          "mesa-vulkan-drivers.");
  std::vector<std::string> names;
  for (const Adapter& adapter : adapters) {
    if (adapter.answers_to(wanted)) return adapter;
    names.push_back(quote(adapter.name));
  }
  fail("no WebGPU adapter answers to --device {}. It takes gpu, cpu, or a part of a name: here {}.", quote(wanted),
       join(names, ", "));
}

void keep_complaint(const Handle*, uint32_t, Text message, void* complaint, void*) {
  auto& kept = *static_cast<std::string*>(complaint);
  if (kept.empty()) kept = message.view();
}

}  // namespace

Device::Device(std::string_view wanted) : api_(native::load_library()) {
  const Adapter adapter = choose_adapter(list_adapters(api_), wanted);
  name_ = adapter.name;
  with_context(name_, [&] { open(adapter.handle); });
}

void Device::open(Handle adapter) {
  api_.adapter_limits(adapter, &limits_);
  for (const Feature feature : kOptionalFeatures) {
    if (api_.has_feature(adapter, feature) != 0) features_.push_back(feature);
  }
  const native::DeviceDescriptor descriptor{.feature_count = features_.size(),
                                            .features = features_.data(),
                                            .limits = &limits_,
                                            .on_loss = {.function = keep_complaint, .context = &complaint_},
                                            .on_error = keep_complaint,
                                            .error_context = &complaint_};
  const auto keep_device = [](uint32_t, Handle device, Text message, void* self, void*) {
    static_cast<Device*>(self)->device_ = device;
    static_cast<Device*>(self)->complaint_ = message.view();
  };
  api_.request_device(adapter, &descriptor, {.function = keep_device, .context = this});
  throw_complaint();
  queue_ = api_.get_queue(device_);
}

bool Device::has(Feature feature) const { return std::ranges::count(features_, feature) != 0; }

void Device::throw_complaint() {
  if (!complaint_.empty()) fail("{}", complaint_in_one_line(std::exchange(complaint_, "")));
}

Resource Device::create_buffer(std::string_view label, size_t size) {
  const native::BufferDescriptor descriptor{
      .header = {.label = Text(label)},
      .usage = native::kBufferStorage | native::kBufferUniform | native::kBufferCopySource | native::kBufferCopyTarget,
      .size = aligned_up(std::max<size_t>(size, 1), sizeof(uint32_t))};
  const Resource buffer{.handle = api_.create_buffer(device_, &descriptor), .size = descriptor.size};
  throw_complaint();
  return buffer;
}

Resource Device::create_texture(std::string_view label, const TextureFormat& format, native::Extent extent,
                                bool is_stored) {
  // Not every format can be a storage texture, so that is asked for only where it is needed.
  const native::TextureDescriptor descriptor{.header = {.label = Text(label)},
                                             .usage = native::kTextureCopySource | native::kTextureCopyTarget |
                                                      native::kTextureSampled |
                                                      (is_stored ? native::kTextureStorage : 0),
                                             .size = extent,
                                             .format = format.code};
  Handle texture = api_.create_texture(device_, &descriptor);
  throw_complaint();
  return {texture, api_.create_view(texture, nullptr), extent, format.texel_bytes() * extent.width * extent.height};
}

Handle Device::create_sampler(const TextureSampler& sampler) {
  native::SamplerDescriptor descriptor;
  descriptor.address.fill(static_cast<uint32_t>(sampler.address) + 1);
  descriptor.filter.fill(sampler.is_linear ? 2 : 1);
  return api_.create_sampler(device_, &descriptor);
}

void Device::write(const Resource& resource, std::span<const std::byte> bytes) {
  if (resource.view == nullptr) {
    api_.write_buffer(queue_, resource.handle, 0, bytes.data(), bytes.size());
  } else {
    const native::TexelsInTexture target{.texture = resource.handle};
    const native::TexelLayout layout{0, static_cast<uint32_t>(resource.size / resource.extent.height),
                                     resource.extent.height};
    api_.write_texture(queue_, &target, bytes.data(), bytes.size(), &layout, &resource.extent);
  }
  throw_complaint();
}

std::vector<std::byte> Device::read(const Resource& resource) {
  const size_t rows = resource.extent.height;
  const size_t row_size = resource.size / rows;
  const size_t pitch = resource.view == nullptr ? row_size : aligned_up(row_size, native::kCopiedRowAlignment);
  const native::BufferDescriptor descriptor{.usage = native::kBufferMapRead | native::kBufferCopyTarget,
                                            .size = rows * pitch};
  Handle staging = api_.create_buffer(device_, &descriptor);
  throw_complaint();
  Handle encoder = api_.create_encoder(device_, nullptr);
  if (resource.view == nullptr) {
    api_.copy_buffer(encoder, resource.handle, 0, staging, 0, resource.size);
  } else {
    const native::TexelsInTexture from{.texture = resource.handle};
    const native::TexelsInBuffer to{{0, static_cast<uint32_t>(pitch), resource.extent.height}, staging};
    api_.copy_texture(encoder, &from, &to, &resource.extent);
  }
  submit(encoder);

  uint32_t status = 0;
  const auto keep_status = [](uint32_t result, Text, void* kept, void*) { *static_cast<uint32_t*>(kept) = result; };
  api_.map_buffer(staging, native::kBufferMapRead, 0, descriptor.size, {.function = keep_status, .context = &status});
  api_.poll(device_, 1, nullptr);
  throw_complaint();
  require(status == native::kSuccess, "{} could not hand back a result.", name_);
  const auto* mapped = static_cast<const std::byte*>(api_.mapped_range(staging, 0, descriptor.size));
  std::vector<std::byte> bytes(resource.size);
  for (size_t row = 0; row < rows; ++row) std::memcpy(&bytes[row * row_size], mapped + row * pitch, row_size);
  api_.destroy_buffer(staging);
  return bytes;
}

Handle Device::compile(std::string_view source, const std::string& path) {
  const native::ShaderSource code{.code = Text(source)};
  const native::Header descriptor{.next = &code.chain};
  Handle module = api_.create_module(device_, &descriptor);
  if (!complaint_.empty()) fail("{}", diagnostic_in_one_line(std::exchange(complaint_, ""), path));
  return module;
}

Program Device::link(Handle module, std::string_view entry, std::span<const native::Constant> constants,
                     std::span<const Slot> slots) {
  Program program;
  std::vector<Handle> layouts;
  const uint32_t last_group = slots.empty() ? 0 : std::ranges::max(slots, {}, &Slot::group).group;
  require(last_group < limits_.groups, "it has a @group({}), and {} has only {} groups.", last_group, name_,
          limits_.groups);
  for (uint32_t group = 0; group <= last_group; ++group) {
    std::vector<native::LayoutEntry> kinds;
    std::vector<native::GroupEntry> entries;
    for (const Slot& slot : slots) {
      if (slot.group != group) continue;
      kinds.push_back(slot.layout);
      entries.push_back(slot.entry);
    }
    const native::ListDescriptor<native::LayoutEntry> layout{.count = kinds.size(), .items = kinds.data()};
    layouts.push_back(api_.create_group_layout(device_, &layout));
    const native::GroupDescriptor bound{.layout = layouts.back(), .count = entries.size(), .entries = entries.data()};
    program.groups.push_back(api_.create_group(device_, &bound));
  }
  const native::ListDescriptor<Handle> layout{.count = layouts.size(), .items = layouts.data()};
  const native::PipelineDescriptor descriptor{.layout = api_.create_pipeline_layout(device_, &layout),
                                              .module = module,
                                              .entry = Text(entry),
                                              .constant_count = constants.size(),
                                              .constants = constants.data()};
  throw_complaint();
  program.pipeline = api_.create_pipeline(device_, &descriptor);
  throw_complaint();
  return program;
}

void Device::dispatch(const Program& program, const Extents3& grid) {
  Handle encoder = api_.create_encoder(device_, nullptr);
  Handle pass = api_.begin_pass(encoder, nullptr);
  api_.set_pipeline(pass, program.pipeline);
  for (uint32_t group = 0; group < program.groups.size(); ++group) {
    api_.set_group(pass, group, program.groups[group], 0, nullptr);
  }
  api_.dispatch(pass, grid[0], grid[1], grid[2]);
  api_.end_pass(pass);
  submit(encoder);
}

void Device::submit(Handle encoder) {
  Handle commands = api_.finish(encoder, nullptr);
  // The library panics if it is handed commands that it has objected to.
  throw_complaint();
  api_.submit(queue_, 1, &commands);
  api_.poll(device_, 1, nullptr);
  throw_complaint();
}

}  // namespace ulpscope::wgsl
