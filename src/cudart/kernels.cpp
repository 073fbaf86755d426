// What nvcc's generated code registers, and the launches and attributes of kernels.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/kernel_fault.h"
#include "base/parallel.h"
#include "base/text.h"
#include "cudart/runtime.h"
#include "device/exec_protocol.h"

namespace ulpscope::cudart {

struct Extents {
  uint32_t x, y, z;

  ptx::Dim3 dim3() const { return {x, y, z}; }
};

struct LaunchAttribute {
  int id;
  alignas(8) std::array<uint32_t, 16> value;
};

struct LaunchConfiguration {
  Extents grid;
  Extents block;
  size_t shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct FunctionAttributes {
  size_t shared_bytes, constant_bytes, local_bytes;
  int most_threads, registers, ptx_version, binary_version, cache_mode, most_dynamic_shared, carveout;
  int needs_cluster;
  std::array<int, 3> cluster;
  int cluster_policy, allows_large_clusters;
};

// With separate compilation, the wrapper also lists the fat binaries that were linked, and only those have PTX.
struct FatBinaryWrapper {
  int magic;
  int version;
  const void* fat_binary;
  const void* const* linked;
};

namespace {

constexpr int kCooperativeAttribute = 2;
constexpr int kClusterAttribute = 4;
constexpr int kMostDynamicSharedAttribute = 8;
constexpr int kLargeClustersAttribute = 14;
constexpr int kLargestPortableCluster = 8;

// An argument of a launch may itself be computed by one.
thread_local std::vector<LaunchConfiguration> pushed_configurations;

int64_t most_dynamic_shared(const Symbol& symbol, const ptx::Kernel& kernel) {
  return symbol.most_dynamic_shared >= 0 ? symbol.most_dynamic_shared
                                         : ptx::kDefaultSharedBytes - kernel.program.shared_bytes;
}

int occupancy(Runtime& runtime, const void* function, int64_t threads, size_t dynamic_shared) {
  const int64_t shared = runtime.kernel(function).program.shared_bytes + static_cast<int64_t>(dynamic_shared);
  return runtime.device().architecture().occupancy(threads, shared);
}

int64_t resident_blocks(Runtime& runtime, const void* function, const ptx::LaunchShape& shape) {
  return int64_t{runtime.device().architecture().multiprocessors} *
         occupancy(runtime, function, ptx::volume(shape.block), shape.dynamic_shared);
}

ptx::LaunchShape shape_of(const LaunchConfiguration& configuration) {
  ptx::LaunchShape shape = {
      .grid = configuration.grid.dim3(),
      .block = configuration.block.dim3(),
      .dynamic_shared = static_cast<uint32_t>(std::min<size_t>(configuration.shared_bytes, UINT32_MAX)),
      .is_cooperative = false};
  for (const LaunchAttribute& attribute : std::span(configuration.attributes, configuration.attribute_count)) {
    if (attribute.id == kCooperativeAttribute) shape.is_cooperative = attribute.value[0] != 0;
    if (attribute.id == kClusterAttribute) std::copy_n(attribute.value.begin(), 3, shape.cluster.begin());
  }
  return shape;
}

void check_launch(Runtime& runtime, const void* function, const ptx::LaunchShape& given) {
  const ptx::Kernel& kernel = runtime.kernel(function);
  const Symbol& symbol = runtime.symbol(function, kInvalidDeviceFunction);
  if (given.dynamic_shared > most_dynamic_shared(symbol, kernel)) {
    throw Refusal{kInvalidValue,
                  fmt::format("{} may have {} bytes of dynamic shared memory, not {}. Ask for more with "
                              "cudaFuncSetAttribute.",
                              quote(kernel.name()), most_dynamic_shared(symbol, kernel), given.dynamic_shared)};
  }
  ptx::LaunchShape shape;
  refusing(kInvalidConfiguration, [&] { shape = runtime.device().fitted(kernel, given); });
  if (ptx::volume(shape.cluster) > kLargestPortableCluster && !symbol.allows_large_clusters)
    throw Refusal{kInvalidClusterSize,
                  "a cluster of more than 8 blocks needs cudaFuncAttributeNonPortableClusterSizeAllowed."};
  if (shape.is_cooperative && ptx::volume(shape.grid) > resident_blocks(runtime, function, shape)) {
    throw Refusal{kCooperativeLaunchTooLarge, fmt::format("a cooperative launch has at most {} such blocks.",
                                                          resident_blocks(runtime, function, shape))};
  }
}

Status launch(const void* function, const ptx::LaunchShape& shape, void** arguments) {
  return call("a kernel's launch", [&](Runtime& runtime) {
    check_launch(runtime, function, shape);
    ptx::Kernel& kernel = runtime.kernel(function);
    std::vector<std::span<const std::byte>> values;
    for (const ptx::Variable& parameter : kernel.parameters())
      values.emplace_back(static_cast<const std::byte*>(arguments[values.size()]), parameter.size);
    const char* threads = std::getenv(exec_protocol::kThreads);
    ptx::KernelOutput output;
    const auto print = [&] { std::fwrite(output.printed.data(), 1, output.printed.size(), stdout); };
    try {
      with_threads(threads == nullptr ? 0 : static_cast<int>(std::strtol(threads, nullptr, 10)),
                   [&] { runtime.device().launch(kernel, shape, values, output); });
    } catch (const KernelFault& fault) {
      print();
      const bool has_lines = !kernel.module.source->source_files.empty();
      throw KernelFault(fault.kind(),
                        fmt::format("in {}, {}{}", quote(kernel.name()), fault.what(),
                                    has_lines ? "" : " Compile with -lineinfo for the lines of the source."));
    }
    print();
    add_record(exec_protocol::kLaunched, runtime.device().options().unit->name);
  });
}

Binary& binary_of(void** handle) { return *reinterpret_cast<Binary*>(handle); }

void register_symbol(void** binary, const void* host, const char* name) {
  call("registration", [&](Runtime& runtime) { runtime.add_symbol(host, {&binary_of(binary), name}); });
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc's generated code calls these.

ULPSCOPE_EXPORT void** __cudaRegisterFatBinary(const FatBinaryWrapper* wrapper) {
  std::vector fat_binaries = {wrapper->fat_binary};
  for (const void* const* linked = wrapper->linked; wrapper->version == 2 && *linked != nullptr; ++linked)
    fat_binaries.push_back(*linked);
  Binary* binary = nullptr;
  call("registration", [&](Runtime& runtime) { binary = &runtime.add_binary(fat_binaries); });
  return reinterpret_cast<void**>(binary);
}

ULPSCOPE_EXPORT void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
ULPSCOPE_EXPORT char __cudaInitModule(void** /*binary*/) { return 1; }

ULPSCOPE_EXPORT void __cudaUnregisterFatBinary(void** binary) {
  call("registration", [&](Runtime& runtime) { runtime.remove_binary(binary_of(binary)); });
}

// These take further arguments, which are not needed.
ULPSCOPE_EXPORT void __cudaRegisterFunction(void** binary, const void* host, const char* /*device*/, const char* name) {
  register_symbol(binary, host, name);
}

ULPSCOPE_EXPORT void __cudaRegisterVar(void** binary, const void* host, const char* /*device*/, const char* name) {
  register_symbol(binary, host, name);
}

ULPSCOPE_EXPORT void __cudaRegisterManagedVar(void** binary, void** pointer, const char* /*device*/, const char* name) {
  call("registration", [&](Runtime& runtime) {
    runtime.add_symbol(static_cast<void*>(pointer), {&binary_of(binary), name});
    *pointer = runtime.memory().show_to_host(runtime.variable(static_cast<void*>(pointer)));
    runtime.add_symbol(*pointer, {&binary_of(binary), name});
  });
}

ULPSCOPE_EXPORT unsigned __cudaPushCallConfiguration(Extents grid, Extents block, size_t shared_bytes, Handle stream) {
  pushed_configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

ULPSCOPE_EXPORT Status __cudaPopCallConfiguration(Extents* grid, Extents* block, size_t* shared_bytes, Handle* stream) {
  if (pushed_configurations.empty()) return last_error() = kInvalidConfiguration;
  const LaunchConfiguration last = pushed_configurations.back();
  pushed_configurations.pop_back();
  std::tie(*grid, *block, *shared_bytes, *stream) = std::tie(last.grid, last.block, last.shared_bytes, last.stream);
  return kSuccess;
}

// A kernel's handle is the address of its stand-in on the host.
ULPSCOPE_EXPORT Status cudaGetKernel(const void** kernel, const void* function) { return answer(kernel, function); }
ULPSCOPE_EXPORT [[gnu::alias("cudaGetKernel")]] decltype(cudaGetKernel) __cudaGetKernel;

ULPSCOPE_EXPORT Status cudaLaunchKernel(const void* function, Extents grid, Extents block, void** arguments,
                                        size_t shared_bytes, Handle /*stream*/) {
  return launch(function, shape_of({grid, block, shared_bytes}), arguments);
}
ULPSCOPE_ALIAS(cudaLaunchKernel, _ptsz);
ULPSCOPE_EXPORT [[gnu::alias("cudaLaunchKernel")]] decltype(cudaLaunchKernel) __cudaLaunchKernel;
ULPSCOPE_EXPORT [[gnu::alias("cudaLaunchKernel")]] decltype(cudaLaunchKernel) __cudaLaunchKernel_ptsz;

// NOLINTEND(bugprone-reserved-identifier)

ULPSCOPE_EXPORT Status cudaLaunchCooperativeKernel(const void* function, Extents grid, Extents block, void** arguments,
                                                   size_t shared_bytes, Handle stream) {
  const LaunchAttribute cooperative = {kCooperativeAttribute, {1}};
  return launch(function, shape_of({grid, block, shared_bytes, stream, &cooperative, 1}), arguments);
}
ULPSCOPE_ALIAS(cudaLaunchCooperativeKernel, _ptsz);

ULPSCOPE_EXPORT Status cudaLaunchKernelExC(const LaunchConfiguration* configuration, const void* function,
                                           void** arguments) {
  return launch(function, shape_of(*configuration), arguments);
}
ULPSCOPE_ALIAS(cudaLaunchKernelExC, _ptsz);

ULPSCOPE_EXPORT Status cudaFuncSetAttribute(const void* function, int attribute, int value) {
  return call("cudaFuncSetAttribute", [&](Runtime& runtime) {
    Symbol& symbol = runtime.symbol(function, kInvalidDeviceFunction);
    if (attribute == kLargeClustersAttribute) symbol.allows_large_clusters = value != 0;
    if (attribute != kMostDynamicSharedAttribute) return;
    const ptx::Architecture& architecture = runtime.device().architecture();
    const int64_t total = runtime.kernel(function).program.shared_bytes + value;
    if (value < 0 || total > architecture.block_shared_bytes) {
      throw Refusal{kInvalidValue,
                    fmt::format("{} gives a block at most {} bytes of shared memory, not {}. --unit chooses "
                                "another GPU.",
                                architecture.name, architecture.block_shared_bytes, total)};
    }
    symbol.most_dynamic_shared = value;
  });
}

ULPSCOPE_EXPORT Status cudaFuncGetAttributes(FunctionAttributes* attributes, const void* function) {
  return call("cudaFuncGetAttributes", [&](Runtime& runtime) {
    const ptx::Kernel& kernel = runtime.kernel(function);
    const Symbol& symbol = runtime.symbol(function, kInvalidDeviceFunction);
    const ptx::Function& entry = *kernel.program.entry;
    const auto most = entry.required_block.value_or(
        entry.largest_block.value_or(std::array<int64_t, 3>{ptx::kMostBlockThreads, 1, 1}));
    *attributes = {.shared_bytes = static_cast<size_t>(kernel.program.shared_bytes),
                   .local_bytes = static_cast<size_t>(kernel.program.local_bytes),
                   .most_threads = static_cast<int>(most[0] * most[1] * most[2]),
                   .registers = ptx::kAssumedRegisters,
                   .ptx_version = kernel.module.source->target,
                   .binary_version = runtime.device().architecture().capability,
                   .most_dynamic_shared = static_cast<int>(most_dynamic_shared(symbol, kernel)),
                   .carveout = -1,
                   .allows_large_clusters = symbol.allows_large_clusters ? 1 : 0};
    if (entry.required_cluster) std::ranges::copy(*entry.required_cluster, attributes->cluster.begin());
  });
}

ULPSCOPE_EXPORT Status cudaFuncSetCacheConfig() { return kSuccess; }
ULPSCOPE_EXPORT Status cudaFuncSetSharedMemConfig() { return kSuccess; }

ULPSCOPE_EXPORT Status cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads,
                                                                     size_t dynamic_shared) {
  return call("an occupancy query",
              [&](Runtime& runtime) { *blocks = occupancy(runtime, function, threads, dynamic_shared); });
}
ULPSCOPE_ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessor, WithFlags);

ULPSCOPE_EXPORT Status cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                                      const LaunchConfiguration* configuration) {
  return call("an occupancy query", [&](Runtime& runtime) {
    const ptx::LaunchShape shape = shape_of(*configuration);
    *clusters =
        static_cast<int>(resident_blocks(runtime, function, shape) / std::max<int64_t>(ptx::volume(shape.cluster), 1));
  });
}

ULPSCOPE_EXPORT Status cudaOccupancyMaxPotentialClusterSize(int* size) { return answer(size, kLargestPortableCluster); }

}  // namespace ulpscope::cudart
