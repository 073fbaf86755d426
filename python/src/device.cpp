// Binds the interpreter's Device for ulpscope.triton.

#include "device/device.h"

#include <nanobind/stl/array.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/error.h"
#include "base/kernel_fault.h"
#include "base/text.h"
#include "bindings.h"
#include "device/poison.h"
#include "ptx/program/tensor_map.h"
#include "ptx/syntax/parser.h"

namespace ulpscope::python {
namespace {

// A tensor's storage: its name, address, size and element size, its shape if one tensor fills it, and the size of the
// runs in which it may hold poison, or 0.
using StorageFields = std::tuple<std::string, uintptr_t, size_t, int, Shape, size_t>;
// The bytes of a kernel argument, and optionally the index of a storage. If there is an index, the first 8 bytes are an
// offset into that storage, which the launch replaces with a device address.
using ArgumentFields = std::pair<nb::bytes, std::optional<size_t>>;

std::span<std::byte> memory_at(uintptr_t address, size_t size) {
  return {reinterpret_cast<std::byte*>(address), size};  // NOLINT(performance-no-int-to-ptr): it is a data_ptr().
}

// Maps the caller's own memory into the device, without a copy, for the duration of one launch.
class MappedStorages {
 public:
  MappedStorages(ptx::DeviceMemory& memory, const std::vector<StorageFields>& storages) : memory_(memory) {
    for (const auto& [name, address, size, element_bytes, shape, poison_run] : storages) {
      ptx::Allocation allocation = {name, element_bytes, shape, memory_at(address, size)};
      if (poison_run != 0) allocation.states = ptx::states_by_poison(allocation.data, poison_run);
      addresses_.push_back(memory.map_host(std::move(allocation)));
    }
  }
  ~MappedStorages() {
    for (const ptx::Address address : addresses_) memory_.free(ptx::global_slot(address), false);
  }
  MappedStorages(const MappedStorages&) = delete;
  MappedStorages& operator=(const MappedStorages&) = delete;

  ptx::Address address(size_t storage) const { return addresses_.at(storage); }

 private:
  ptx::DeviceMemory& memory_;
  std::vector<ptx::Address> addresses_;
};

class BoundDevice {
 public:
  BoundDevice(const std::string& unit, std::optional<int64_t> step_limit, const std::vector<std::string>& waivers)
      : device_(options(unit, step_limit, waivers)) {}

  const ptx::Architecture& architecture() const { return device_.architecture(); }

  size_t load(const std::string& text, const std::string& entry) {
    return result_without_gil([&] {
      const std::scoped_lock lock(mutex_);
      kernels_.push_back(&device_.kernel(device_.load(ptx::parse_module(text, entry + " (as PTX)", true)), entry));
      return kernels_.size() - 1;
    });
  }

  void launch(size_t index, const ptx::Dim3& grid, uint32_t threads, uint32_t cluster, uint32_t shared_bytes,
              const std::vector<StorageFields>& storages, const std::vector<ArgumentFields>& arguments,
              const nb::callable& print) {
    std::vector<std::vector<std::byte>> values;
    for (const auto& [bytes, storage] : arguments) {
      const auto* start = static_cast<const std::byte*>(bytes.data());
      values.emplace_back(start, start + bytes.size());
    }
    ptx::KernelOutput output;
    std::optional<KernelFault> fault;
    run_without_gil([&] {
      const std::scoped_lock lock(mutex_);
      ptx::Kernel& kernel = *kernels_.at(index);
      const MappedStorages mapped(device_.memory(), storages);
      for (size_t i = 0; i < values.size(); ++i) {
        if (!arguments[i].second) continue;
        const ptx::Address address = mapped.address(*arguments[i].second) + load_unaligned<uint64_t>(values[i].data());
        std::memcpy(values[i].data(), &address, sizeof(address));
      }
      const uint32_t blocks = kernel.program.entry->counts_clusters ? grid[0] : grid[0] * cluster;
      try {
        device_.launch(kernel, {{blocks, grid[1], grid[2]}, {threads, 1, 1}, {cluster, 1, 1}, shared_bytes},
                       std::vector<std::span<const std::byte>>(values.begin(), values.end()), output);
      } catch (const KernelFault& found) {
        fault = KernelFault(found.kind(), fmt::format("in {}, {}", quote(kernel.name()), found.what()));
      }
    });
    if (!output.printed.empty()) print(ptx::printable_output(output.printed));
    if (fault) throw KernelFault(*fault);
  }

 private:
  static ptx::DeviceOptions options(const std::string& unit, std::optional<int64_t> step_limit,
                                    const std::vector<std::string>& waivers) {
    require(step_limit.value_or(1) >= 1, "step_limit must be at least 1.");
    ptx::DeviceOptions options = {.unit = &ptx::parse_nvidia_unit(unit),
                                  .step_limit = step_limit.value_or(ptx::kDefaultStepLimit),
                                  .stores_replicas = true};
    for (const std::string& waiver : waivers) options.waivers.push_back(ptx::parse_waiver(waiver));
    return options;
  }

  std::mutex mutex_;
  ptx::Device device_;
  std::vector<ptx::Kernel*> kernels_;
};

// Axes are listed from the innermost on, and `offset` is that of the tensor in its storage.
nb::bytes encode_tensor_map(uint64_t offset, uint32_t element_type, const std::vector<uint32_t>& extents,
                            const std::vector<uint64_t>& strides, const std::vector<uint32_t>& box, uint32_t swizzle,
                            bool fills_with_nan) {
  require(
      extents.size() <= ptx::kMostTensorAxes && box.size() == extents.size() && strides.size() + 1 == extents.size(),
      "a tensor descriptor has from 1 to 5 axes.");
  ptx::TensorMap map = {.address = offset,
                        .steps = {1, 1, 1, 1, 1},
                        .last_axis = static_cast<uint32_t>(strides.size()),
                        .element_type = element_type,
                        .swizzle = swizzle,
                        .fills_with_nan = fills_with_nan ? 1U : 0U};
  std::ranges::copy(extents, map.extents.begin());
  std::ranges::copy(strides, map.strides.begin());
  std::ranges::copy(box, map.box.begin());
  require(map.flaw().empty(), "the tensor descriptor is not valid: {}.", map.flaw());
  return nb::bytes(&map, sizeof(map));
}

}  // namespace

void bind_device(nb::module_& module) {
  using ptx::Architecture;
  nb::class_<Architecture>(module, "Architecture")
      .def_prop_ro("device_name", &Architecture::device_name)
      .def_ro("capability", &Architecture::capability)
      .def_ro("block_shared_bytes", &Architecture::block_shared_bytes)
      .def_ro("multiprocessor_shared_bytes", &Architecture::multiprocessor_shared_bytes)
      .def_ro("multiprocessor_threads", &Architecture::multiprocessor_threads)
      .def_ro("multiprocessors", &Architecture::multiprocessors);
  nb::class_<BoundDevice>(module, "Device")
      .def(nb::init<const std::string&, std::optional<int64_t>, const std::vector<std::string>&>(), nb::arg(),
           nb::arg().none(), nb::arg())
      .def_prop_ro("architecture", &BoundDevice::architecture, nb::rv_policy::reference)
      .def("load", &BoundDevice::load)
      .def("launch", &BoundDevice::launch);
  module.def("encode_tensor_map", encode_tensor_map);
  module.def("poison", [](uintptr_t address, size_t size) { ptx::fill_with_poison(memory_at(address, size)); });
  module.attr("assumed_registers") = ptx::kAssumedRegisters;
}

}  // namespace ulpscope::python
