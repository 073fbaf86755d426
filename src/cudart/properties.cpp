// What the device says of itself, and the texts of errors.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cudart/runtime.h"

namespace ulpscope::cudart {
namespace {

constexpr int kCudaVersion = 13000;

struct Property {
  // Its cudaDeviceAttr, or 0.
  int attribute;
  // Where cudaDeviceProp has it in CUDA 13 and in CUDA 12, or 0.
  std::array<int, 2> offsets;
  int64_t value;
  size_t bytes = sizeof(int);
};

constexpr std::array<size_t, 2> kPropertiesBytes = {1008, 1032};

// Any property that is not listed is 0. Programs divide by the clocks and the bus, so those have the values of an H100.
std::vector<Property> properties_of(const ptx::Architecture& gpu) {
  return {
      {0, {288, 288}, kDeviceBytes, 8},                      // totalGlobalMem
      {8, {296, 296}, ptx::kDefaultSharedBytes, 8},          // sharedMemPerBlock
      {12, {304, 304}, 65536},                               // regsPerBlock
      {10, {308, 308}, ptx::kWarpSize},                      // warpSize
      {11, {312, 312}, INT32_MAX, 8},                        // memPitch
      {1, {320, 320}, ptx::kMostBlockThreads},               // maxThreadsPerBlock
      {2, {324, 324}, ptx::kLargestBlock[0]},                // maxThreadsDim
      {3, {328, 328}, ptx::kLargestBlock[1]},                //
      {4, {332, 332}, ptx::kLargestBlock[2]},                //
      {5, {336, 336}, ptx::kLargestGrid[0]},                 // maxGridSize
      {6, {340, 340}, ptx::kLargestGrid[1]},                 //
      {7, {344, 344}, ptx::kLargestGrid[2]},                 //
      {13, {0, 348}, 1'980'000},                             // clockRate
      {9, {352, 352}, 65536, 8},                             // totalConstMem
      {75, {360, 360}, gpu.capability / 10},                 // major
      {76, {364, 364}, gpu.capability % 10},                 // minor
      {16, {384, 388}, gpu.multiprocessors},                 // multiProcessorCount
      {19, {392, 400}, 1},                                   // canMapHostMemory
      {41, {588, 604}, 1},                                   // unifiedAddressing
      {36, {0, 608}, 2'619'000},                             // memoryClockRate
      {37, {592, 612}, 5120},                                // memoryBusWidth
      {38, {596, 616}, 1 << 20},                             // l2CacheSize, which benchmarks fill to flush it
      {39, {604, 624}, gpu.multiprocessor_threads},          // maxThreadsPerMultiProcessor
      {81, {624, 640}, gpu.multiprocessor_shared_bytes, 8},  // sharedMemPerMultiprocessor
      {82, {632, 648}, 65536},                               // regsPerMultiprocessor
      {83, {636, 652}, 1},                                   // managedMemory
      {89, {656, 676}, 1},                                   // concurrentManagedAccess
      {91, {664, 684}, 1},                                   // canUseHostPointerForRegisteredMem
      {95, {668, 688}, 1},                                   // cooperativeLaunch
      {97, {672, 696}, gpu.block_shared_bytes, 8},           // sharedMemPerBlockOptin
      {106, {688, 712}, gpu.occupancy(1, 0)},                // maxBlocksPerMultiProcessor
      {111, {696, 720}, gpu.multiprocessor_shared_bytes - gpu.block_shared_bytes, 8},  // reservedSharedMemPerBlock
      {99, {704, 728}, 1},                                                             // hostRegisterSupported
      {120, {748, 772}, gpu.has_clusters() ? 1 : 0},                                   // clusterLaunch
  };
}

void require_the_device(int device) {
  if (device != 0) throw Refusal{kInvalidDevice, fmt::format("there is one device, so there is no device {}.", device)};
}

Status describe_device(std::byte* properties, int device, size_t layout) {
  return call("cudaGetDeviceProperties", [&](Runtime& runtime) {
    require_the_device(device);
    const ptx::Architecture& gpu = runtime.device().architecture();
    std::fill_n(properties, kPropertiesBytes[layout], std::byte{0});
    const std::string name = gpu.device_name();
    std::ranges::copy(std::as_bytes(std::span(name)), properties);
    for (const Property& property : properties_of(gpu)) {
      if (property.offsets[layout] != 0)
        std::memcpy(properties + property.offsets[layout], &property.value, property.bytes);
    }
  });
}

struct ErrorText {
  Status status;
  const char* name;
  const char* description;
};

const ErrorText& text_of(Status status) {
  static constexpr auto kTexts = std::to_array<ErrorText>({
      {kSuccess, "cudaSuccess", "no error"},
      {kInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
      {kOutOfMemory, "cudaErrorMemoryAllocation", "out of memory"},
      {kInvalidConfiguration, "cudaErrorInvalidConfiguration", "invalid configuration argument"},
      {kInvalidSymbol, "cudaErrorInvalidSymbol", "invalid device symbol"},
      {kInvalidDeviceFunction, "cudaErrorInvalidDeviceFunction", "invalid device function"},
      {kInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
      {kCooperativeLaunchTooLarge, "cudaErrorCooperativeLaunchTooLarge", "too many blocks in cooperative launch"},
      {kInvalidClusterSize, "cudaErrorInvalidClusterSize", "invalid cluster size"},
      {Status{999}, "cudaErrorUnknown", "unknown error"},
  });
  return *std::ranges::find(kTexts.begin(), kTexts.end() - 1, status, &ErrorText::status);
}

}  // namespace

ULPSCOPE_EXPORT Status cudaGetDeviceProperties(std::byte* properties, int device) {
  return describe_device(properties, device, 0);
}
// CUDA 12 calls it by this name.
ULPSCOPE_EXPORT Status cudaGetDeviceProperties_v2(std::byte* properties, int device) {
  return describe_device(properties, device, 1);
}

ULPSCOPE_EXPORT Status cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return call("cudaDeviceGetAttribute", [&](Runtime& runtime) {
    require_the_device(device);
    const std::vector<Property> properties = properties_of(runtime.device().architecture());
    const auto found = std::ranges::find(properties, attribute, &Property::attribute);
    *value = found == properties.end() ? 0 : static_cast<int>(found->value);
  });
}

ULPSCOPE_EXPORT Status cudaSetDevice(int device) {
  return call("cudaSetDevice", [&](Runtime&) { require_the_device(device); });
}

ULPSCOPE_EXPORT Status cudaGetDevice(int* device) { return answer(device, 0); }
ULPSCOPE_EXPORT Status cudaGetDeviceCount(int* count) { return answer(count, 1); }
ULPSCOPE_EXPORT Status cudaDeviceCanAccessPeer(int* can) { return answer(can, 0); }
ULPSCOPE_EXPORT Status cudaRuntimeGetVersion(int* version) { return answer(version, kCudaVersion); }
ULPSCOPE_EXPORT Status cudaDriverGetVersion(int* version) { return answer(version, kCudaVersion); }
// These change no result.
ULPSCOPE_EXPORT Status cudaSetDeviceFlags() { return kSuccess; }
ULPSCOPE_EXPORT Status cudaDeviceSetLimit() { return kSuccess; }
ULPSCOPE_EXPORT Status cudaDeviceSetCacheConfig() { return kSuccess; }

ULPSCOPE_EXPORT Status cudaGetLastError() { return std::exchange(last_error(), kSuccess); }
ULPSCOPE_EXPORT Status cudaPeekAtLastError() { return last_error(); }
ULPSCOPE_EXPORT const char* cudaGetErrorName(Status status) { return text_of(status).name; }
ULPSCOPE_EXPORT const char* cudaGetErrorString(Status status) { return text_of(status).description; }

// The driver's codes and attributes are the same for all that is used here.
ULPSCOPE_EXPORT Status cuGetErrorName(Status status, const char** text) { return answer(text, text_of(status).name); }
ULPSCOPE_EXPORT Status cuGetErrorString(Status status, const char** text) {
  return answer(text, text_of(status).description);
}
ULPSCOPE_EXPORT Status cuInit() { return kSuccess; }
ULPSCOPE_EXPORT Status cuDriverGetVersion(int* version) { return cudaDriverGetVersion(version); }
ULPSCOPE_EXPORT Status cuDeviceGet(int* device) { return cudaGetDevice(device); }
ULPSCOPE_EXPORT Status cuDeviceGetCount(int* count) { return cudaGetDeviceCount(count); }
ULPSCOPE_EXPORT Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  return cudaDeviceGetAttribute(value, attribute, device);
}

}  // namespace ulpscope::cudart
