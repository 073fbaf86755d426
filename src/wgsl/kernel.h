#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "launch/launch.h"
#include "wgsl/audit.h"
#include "wgsl/binding.h"
#include "wgsl/device.h"
#include "wgsl/shader.h"

namespace ulpscope::wgsl {

// One pass, with its shader compiled, its arguments matched, and the device's limits checked.
class Kernel {
 public:
  Kernel(Device& device, const Launch& launch, const Pass& pass);

  const std::vector<Binding>& bindings() const { return bindings_; }
  const Audit& audit() const { return audit_; }
  const Shader& shader() const { return shader_; }
  // The extents of a workgroup. This is empty if the Resolver cannot evaluate one of them.
  const Shape& workgroup() const { return workgroup_; }
  size_t workgroup_bytes() const { return workgroup_bytes_; }

  // `resources` has one for each of the launch's buffers.
  Program program(std::span<const Resource> resources) const;
  // Returns the program of the audited copy, which also writes to `log`.
  Program audited_program(std::span<const Resource> resources, const Resource& log) const;

 private:
  void read_constants();
  void check_workgroups(const Shape& size) const;
  void check_memory(const Declaration& entry);
  Slot slot_of(const Binding& binding, std::span<const Resource> resources) const;
  std::vector<Slot> slots(std::span<const Resource> resources) const;
  Program link(native::Handle module, std::span<const Slot> slots) const;

  Device& device_;
  const Launch& launch_;
  const Pass& pass_;
  std::string source_;
  native::Handle module_;
  Shader shader_;
  Resolver resolver_;
  std::vector<Binding> bindings_;
  Shape workgroup_;
  size_t workgroup_bytes_ = 0;
  // The values of the overrides, keyed by name, or by number where the shader gives an @id.
  std::map<std::string, double> constants_;
  uint32_t log_binding_ = 0;
  Audit audit_;
};

}  // namespace ulpscope::wgsl
