// Tensor maps, and the lookup by which programs reach the driver without linking it.

#include <dlfcn.h>

#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "cudart/runtime.h"
#include "ptx/program/tensor_map.h"

namespace ulpscope::cudart {
namespace {

constexpr int kNotFound = 500;

// The driver numbers f64, bf16 and the f32 that flushes in another order than tensormap.replace does.
uint32_t element_code(uint32_t type) { return type == 8 || type == 9 ? type + 1 : type == 10 ? 8 : type; }

void* own_function(const char* name) {
  Dl_info own = {};
  dladdr(reinterpret_cast<void*>(&own_function), &own);
  return dlsym(dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD), name);
}

Status find_entry_point(const char* name, void** function, int* outcome) {
  return call("cudaGetDriverEntryPoint", [&](Runtime&) {
    require(
        (*function = own_function(name)) != nullptr,
        "the program asks for {}, which exec does not provide. docs/exec.md lists the calls that it does. Build the "
        "program without that one.",
        quote(name));
    if (outcome != nullptr) *outcome = 0;
  });
}

}  // namespace

ULPSCOPE_EXPORT Status cuTensorMapEncodeTiled(void* result, uint32_t type, uint32_t rank, Address address,
                                              const uint64_t* extents, const uint64_t* strides, const uint32_t* box,
                                              const uint32_t* steps, uint32_t interleave, uint32_t swizzle,
                                              int /*promotion*/, uint32_t fill) {
  const Status before = last_error();
  const Status status = call("cuTensorMapEncodeTiled", [&](Runtime&) {
    ptx::TensorMap map = {.address = address,
                          .last_axis = rank - 1,
                          .element_type = element_code(type),
                          .interleave = interleave,
                          .swizzle = swizzle,
                          .fills_with_nan = fill};
    for (uint32_t axis = 0; axis < std::min<uint32_t>(rank, ptx::kMostTensorAxes); ++axis) {
      map.extents[axis] = std::min<uint64_t>(extents[axis], UINT32_MAX);
      map.box[axis] = box[axis];
      map.steps[axis] = steps[axis];
      if (axis > 0) map.strides[axis - 1] = strides[axis - 1];
    }
    if (const std::string flaw = map.flaw(); !flaw.empty()) throw Refusal{kInvalidValue, flaw + "."};
    std::memcpy(result, &map, sizeof(map));
  });
  // An error of the driver API does not become the runtime's last error.
  last_error() = before;
  return status;
}

ULPSCOPE_EXPORT Status cuTensorMapReplaceAddress(void* map, Address address) {
  std::memcpy(static_cast<std::byte*>(map) + offsetof(ptx::TensorMap, address), &address, sizeof(address));
  return kSuccess;
}

ULPSCOPE_EXPORT Status cudaGetDriverEntryPoint(const char* name, void** function, uint64_t /*flags*/, int* outcome) {
  return find_entry_point(name, function, outcome);
}
ULPSCOPE_ALIAS(cudaGetDriverEntryPoint, _ptsz);

ULPSCOPE_EXPORT Status cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                                        uint64_t /*flags*/, int* outcome) {
  return find_entry_point(name, function, outcome);
}
ULPSCOPE_ALIAS(cudaGetDriverEntryPointByVersion, _ptsz);

// NVIDIA's own libraries reach the driver through a private table, which nothing can stand in for.
ULPSCOPE_EXPORT Status cuGetExportTable() {
  return call("cuGetExportTable", [](Runtime&) {
    fail(
        "the program has the CUDA runtime linked in statically, which is nvcc's default. Link it with `-cudart "
        "shared`, or "
        "set CMAKE_CUDA_RUNTIME_LIBRARY to Shared. If it is, then it uses a library such as cuDNN or cuBLASLt, which "
        "exec "
        "cannot run.");
  });
}

ULPSCOPE_EXPORT int cuGetProcAddress_v2(const char* name, void** function, int /*version*/, uint64_t /*flags*/,
                                        int* outcome) {
  *function = own_function(std::strcmp(name, "cuGetProcAddress") == 0 ? "cuGetProcAddress_v2" : name);
  if (outcome != nullptr) *outcome = *function == nullptr ? 1 : 0;
  return *function == nullptr ? kNotFound : 0;
}

}  // namespace ulpscope::cudart
