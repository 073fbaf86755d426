#include "wgsl/kernel.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "wgsl/source_file.h"
#include "wgsl/zeroing.h"

namespace ulpscope::wgsl {
namespace {

native::SampleType sample_type(const TextureFormat& format, const Device& device) {
  using enum native::SampleType;
  if (format.sampled_as != "f32") return format.sampled_as == "u32" ? uint : sint;
  return format.format != Format::f32 || device.has(native::Feature::float32_filterable) ? filterable : unfilterable;
}

native::StorageAccess storage_access(std::string_view word) {
  using enum native::StorageAccess;
  return word == "write" ? write : word == "read" ? read : read_write;
}

native::BufferUse buffer_use(const Declaration& variable) {
  using enum native::BufferUse;
  return variable.space == "uniform" ? uniform : variable.access == "read_write" ? storage : read_only_storage;
}

// Returns an empty shape if the Resolver cannot evaluate an extent.
Shape workgroup_size(const Declaration& entry, const Resolver& resolver) {
  Shape size;
  for (Cursor cursor(entry.attributes.at("workgroup_size")); !cursor.is_done(); cursor.take()) {
    const std::optional<int64_t> extent = resolver.integer(cursor.take_until(","));
    if (!extent || *extent < 1) return {};
    size.push_back(*extent);
  }
  size.resize(3, 1);
  return size;
}

std::string runnable_source(Device& device, const Pass& pass) {
  const std::string source = read_shader_file(pass.source);
  // The source is compiled first, because Shader trusts it to be valid.
  device.compile(source, pass.source);
  const Shader shader(source);
  const Resolver resolver(shader, pass.overrides);
  const Declaration& entry = find_entry(shader, pass);
  return with_zeroed_workgroup(shader, entry, resolver, workgroup_size(entry, resolver));
}

}  // namespace

Kernel::Kernel(Device& device, const Launch& launch, const Pass& pass)
    : device_(device),
      launch_(launch),
      pass_(pass),
      source_(runnable_source(device, pass)),
      module_(device.compile(source_, pass.source)),
      shader_(source_),
      resolver_(shader_, pass.overrides) {
  const Declaration& entry = find_entry(shader_, pass);
  read_constants();
  bindings_ = bind_arguments(shader_, pass, launch);
  workgroup_ = workgroup_size(entry, resolver_);
  check_workgroups(workgroup_);
  check_memory(entry);
  const auto takes_log_binding = [&](const Binding& each) { return each.group == 0 && each.number == log_binding_; };
  while (std::ranges::any_of(bindings_, takes_log_binding)) ++log_binding_;
  audit_ = audited_copy(shader_, entry, resolver_, workgroup_, log_binding_);
}

// Overrides are checked here, since wgpu-native ignores a name that it does not know, and cuts off a fraction.
void Kernel::read_constants() {
  for (const auto& [name, value] : pass_.overrides) {
    const Declaration* named = shader_.find(name);
    require(named != nullptr && named->keyword == "override", "{} has no override {}.", pass_.source, quote(name));
    const bool is_whole = named->type.empty() ? resolver_.integer(named->value).has_value()
                                              : !is_float(resolver_.type(named->type).format);
    require(!is_whole || std::floor(value) == value, "the override {} is a whole number, not {}.", quote(name), value);
    const auto id = named->attributes.find("id");
    constants_[id == named->attributes.end() ? name : std::to_string(resolver_.integer(id->second).value_or(-1))] =
        value;
  }
}

void Kernel::check_workgroups(const Shape& size) const {
  const native::Limits& limits = device_.limits();
  require(std::ranges::max(pass_.grid) <= limits.workgroups_per_dimension,
          "its grid has {} workgroups along one axis, and {} allows {}. Spread them over two axes.",
          std::ranges::max(pass_.grid), device_.name(), limits.workgroups_per_dimension);
  if (size.empty()) return;
  require(!pass_.block || std::ranges::equal(*pass_.block, size), "its block is not the shader's @workgroup_size, {}.",
          shape_text(size));
  require(element_count(size) <= limits.workgroup_invocations, "a workgroup has {} invocations, and {} allows {}.",
          element_count(size), device_.name(), limits.workgroup_invocations);
}

// The library does not check workgroup memory, and a driver that is asked for too much may do anything.
void Kernel::check_memory(const Declaration& entry) {
  const native::Limits& limits = device_.limits();
  for (const Declaration* variable : variables_of(shader_, entry)) {
    require(variable->is_resource() || variable->space == "workgroup" || variable->space == "private",
            "var<{}> is not part of WebGPU. Make {} a uniform.", variable->space, quote(variable->name));
    // WebGPU counts each variable in steps of 16 bytes.
    if (variable->space == "workgroup") workgroup_bytes_ += aligned_up(resolver_.type(variable->type).size, 16);
  }
  require(workgroup_bytes_ <= limits.workgroup_storage_size, "it needs {} bytes of workgroup memory, and {} has {}.",
          workgroup_bytes_, device_.name(), limits.workgroup_storage_size);
  for (const Binding& binding : bindings_) {
    if (!binding.buffer || binding.variable->space != "storage") continue;
    const LaunchBuffer& buffer = launch_.buffers[*binding.buffer];
    require(buffer.size_in_bytes() - binding.offset <= limits.storage_binding_size,
            "{} has {} bytes, and {} binds at most {}. Use a smaller input, or split the buffer.", quote(buffer.name),
            buffer.size_in_bytes(), device_.name(), limits.storage_binding_size);
  }
}

Slot Kernel::slot_of(const Binding& binding, std::span<const Resource> resources) const {
  Slot slot{binding.group, {.binding = binding.number}, {.binding = binding.number}};
  if (binding.sampler) {
    slot.layout.sampler.use =
        binding.sampler->is_linear ? native::SamplerUse::filtering : native::SamplerUse::non_filtering;
    slot.entry.sampler = device_.create_sampler(*binding.sampler);
  } else if (binding.type.kind == Type::Kind::handle) {
    const TextureFormat& format = *launch_.buffers[*binding.buffer].texture;
    slot.entry.view = resources[*binding.buffer].view;
    if (binding.is_storage_texture()) {
      slot.layout.storage_texture = {.access = storage_access(binding.type.words.at(2)), .format = format.code};
    } else {
      slot.layout.texture.type = sample_type(format, device_);
    }
  } else {
    const Resource buffer =
        binding.buffer ? resources[*binding.buffer] : device_.create_buffer("", binding.numbers.size());
    if (!binding.buffer) {
      std::vector<std::byte> padded = binding.numbers;
      padded.resize(buffer.size);
      device_.write(buffer, padded);
    }
    slot.layout.buffer.use = buffer_use(*binding.variable);
    slot.entry.buffer = buffer.handle;
    slot.entry.offset = binding.offset;
    slot.entry.size = buffer.size - binding.offset;
  }
  return slot;
}

std::vector<Slot> Kernel::slots(std::span<const Resource> resources) const {
  std::vector<Slot> all(bindings_.size());
  std::ranges::transform(bindings_, all.begin(), [&](const Binding& binding) { return slot_of(binding, resources); });
  return all;
}

Program Kernel::link(native::Handle module, std::span<const Slot> slots) const {
  std::vector<native::Constant> constants;
  constants.reserve(constants_.size());
  for (const auto& [key, value] : constants_) constants.push_back({.key = native::Text(key), .value = value});
  return device_.link(module, pass_.entry, constants, slots);
}

Program Kernel::program(std::span<const Resource> resources) const { return link(module_, slots(resources)); }

Program Kernel::audited_program(std::span<const Resource> resources, const Resource& log) const {
  std::vector<Slot> all = slots(resources);
  all.push_back({.layout = {.binding = log_binding_, .buffer = {.use = native::BufferUse::storage}},
                 .entry = {.binding = log_binding_, .buffer = log.handle, .size = log.size}});
  return link(device_.compile(audit_.source, pass_.source), all);
}

}  // namespace ulpscope::wgsl
