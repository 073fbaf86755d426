#pragma once

// A GPU on the interpreter. Its memory, with what is known of each byte, lasts from one launch to the next. Launch
// files, Triton and the CUDA runtime of `exec` are its clients.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "device/device_memory.h"
#include "ptx/machine/kernel_launch.h"
#include "ptx/program/architecture.h"

namespace ulpscope::ptx {

struct DeviceOptions {
  // If null, the limits are Hopper's, and each module has the unit of its target.
  const MatrixUnit* unit = nullptr;
  int64_t step_limit = kDefaultStepLimit;
  std::vector<Waiver> waivers;
  // If false, neither races nor reads of unwritten memory are looked for.
  bool checks_faults = true;
  bool captures_mma = false;
  // This is explained at KernelLaunch::stores_replicas.
  bool stores_replicas = false;
};

struct LoadedModule;

struct Kernel {
  const LoadedModule& module;
  Program program;
  // What earlier launches have written, as a guess for the next: the allocations that some of the parameters' words
  // point into, and others by their slots.
  std::set<size_t> written_words;
  std::set<size_t> written_slots;

  std::string name() const { return short_name(program.entry->name); }
  std::span<const Variable> parameters() const {
    return std::span(program.variables).subspan(1, program.entry->parameters.size());
  }
};

struct LoadedModule {
  std::shared_ptr<const Module> source;
  // Each of its variables has a slot of global memory, from this one on.
  size_t first_slot = 0;
  std::map<std::string, Kernel, std::less<>> kernels;
};

// The bytes of each of a kernel's arguments.
using KernelArguments = std::span<const std::span<const std::byte>>;

class Device {
 public:
  explicit Device(DeviceOptions options);

  const DeviceOptions& options() const { return options_; }
  const Architecture& architecture() const { return architecture_of(options_.unit); }
  DeviceMemory& memory() { return memory_; }

  // The module lasts as long as the device.
  LoadedModule& load(std::shared_ptr<const Module> module);
  // Links the kernel on first use, and refuses what cannot be run.
  Kernel& kernel(LoadedModule& module, std::string_view symbol);
  // The address at which the host reads and writes a __device__ or __constant__ variable.
  Address variable(const LoadedModule& module, std::string_view symbol);
  // Gives all __device__ and __constant__ variables their initial values again.
  void reset_variables();

  // Throws an Error for a launch that the GPU would refuse. Returns the shape with the kernel's own cluster, if it has
  // one.
  LaunchShape fitted(const Kernel& kernel, LaunchShape shape) const;
  // Runs to the end, and fills `output` even if it throws a KernelFault.
  void launch(Kernel& kernel, const LaunchShape& shape, KernelArguments arguments, KernelOutput& output,
              std::optional<GlobalByte> watched = {});

 private:
  LinkOptions link_options(const LoadedModule& module) const;
  void add_variable(size_t slot, const Variable& variable);
  GivenConstants given_constants(const Kernel& kernel);

  DeviceOptions options_;
  DeviceMemory memory_;
  std::deque<LoadedModule> modules_;
};

// Refuses arguments whose number or sizes are not the kernel's.
void check_arguments(const Kernel& kernel, std::span<const size_t> sizes);

// What a kernel has printed, line by line, without anything that would steer a terminal.
std::string printable_output(std::string_view printed);

}  // namespace ulpscope::ptx
