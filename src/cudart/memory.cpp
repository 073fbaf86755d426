// Allocations, copies and symbols. A function that takes a stream after the arguments that are named here ignores it.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cudart/runtime.h"

namespace ulpscope::cudart {

struct PointerAttributes {
  int type;
  int device;
  const void* on_device;
  const void* on_host;
};

namespace {

// The values of cudaMemoryType. A kernel reaches the two kinds of the host's memory at the host's own addresses.
enum MemoryType : uint8_t { kUnregistered, kPinned, kOnDevice, kManaged };
enum CopyKind : uint8_t { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice };

constexpr size_t kPitchAlignment = 512;

// Returns the type of each allocation that the program has made or registered and not yet freed, keyed by its slot.
std::map<size_t, MemoryType>& memory_types() {
  static auto* const types = new std::map<size_t, MemoryType>;
  return *types;
}

Status allocate(std::string_view name, void** pointer, size_t size, MemoryType type) {
  return call(name, [&](Runtime& runtime) {
    if (pointer == nullptr) throw Refusal{kInvalidValue, "it has no place for its result."};
    *pointer = nullptr;
    if (size > kDeviceBytes) throw Refusal{kOutOfMemory, fmt::format("{} bytes are more than the device has.", size)};
    if (size == 0) return;
    const Address address =
        runtime.memory().allocate({.name = runtime.next_allocation_name(name), .is_scratch = true}, size);
    memory_types()[ptx::global_slot(address)] = type;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the host never follows a device's pointer.
    *pointer = type == kOnDevice ? reinterpret_cast<void*>(address) : runtime.memory().show_to_host(address);
  });
}

Status release(std::string_view name, const void* pointer) {
  return call(name, [&](Runtime& runtime) {
    if (pointer == nullptr) return;
    const auto [allocation, offset, slot] = runtime.memory().find(address_of(pointer));
    if (allocation != nullptr && allocation->is_freed)
      throw Refusal{kInvalidValue, allocation->name + " is freed twice."};
    const bool is_start = allocation != nullptr && (offset == 0 || (allocation->is_host_visible && offset < 16));
    if (!is_start || memory_types().erase(slot) == 0)
      throw Refusal{kInvalidValue, "that pointer is not the start of an allocation."};
    runtime.memory().free(slot, true);
  });
}

void require_on_device(Runtime& runtime, Address address, std::string_view side) {
  if (runtime.memory().find(address).allocation == nullptr)
    throw Refusal{kInvalidValue, fmt::format("its {} is not the device's memory.", side)};
}

void copy_bytes(Runtime& runtime, Address to, Address from, size_t size, int kind) {
  if (size == 0) return;
  if (kind == kHostToDevice || kind == kDeviceToDevice) require_on_device(runtime, to, "destination");
  if (kind == kDeviceToHost || kind == kDeviceToDevice) require_on_device(runtime, from, "source");
  refusing(kInvalidValue, [&] { runtime.memory().copy(to, from, size); });
  // Correct programs copy padding and buffers that are partly used, so this is no fault.
  const int64_t unwritten =
      runtime.memory().find(to).allocation == nullptr ? runtime.memory().count_unwritten(from, size) : 0;
  if (unwritten == 0) return;
  std::fflush(stdout);
  std::fputs(
      fmt::format("ulpscope: nothing has written {} of the {} bytes that are copied to the host\n", unwritten, size)
          .c_str(),
      stderr);
}

}  // namespace

ULPSCOPE_EXPORT Status cudaMalloc(void** pointer, size_t size) {
  return allocate("cudaMalloc", pointer, size, kOnDevice);
}
ULPSCOPE_ALIAS(cudaMalloc, Async);
ULPSCOPE_ALIAS(cudaMalloc, Async_ptsz);
ULPSCOPE_EXPORT Status cudaMallocManaged(void** pointer, size_t size) {
  return allocate("cudaMallocManaged", pointer, size, kManaged);
}
ULPSCOPE_EXPORT Status cudaMallocHost(void** pointer, size_t size) {
  return allocate("cudaMallocHost", pointer, size, kPinned);
}
ULPSCOPE_EXPORT Status cudaHostAlloc(void** pointer, size_t size) {
  return allocate("cudaHostAlloc", pointer, size, kPinned);
}

ULPSCOPE_EXPORT Status cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  *pitch = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
  return allocate("cudaMallocPitch", pointer, *pitch * height, kOnDevice);
}

ULPSCOPE_EXPORT Status cudaFree(void* pointer) { return release("cudaFree", pointer); }
ULPSCOPE_ALIAS(cudaFree, Async);
ULPSCOPE_ALIAS(cudaFree, Async_ptsz);
ULPSCOPE_EXPORT Status cudaFreeHost(void* pointer) { return release("cudaFreeHost", pointer); }

ULPSCOPE_EXPORT Status cudaHostRegister(std::byte* pointer, size_t size) {
  return call("cudaHostRegister", [&](Runtime& runtime) {
    const Address address =
        runtime.memory().map_host({.name = runtime.next_allocation_name("cudaHostRegister"), .data = {pointer, size}});
    memory_types()[ptx::global_slot(address)] = kPinned;
  });
}

ULPSCOPE_EXPORT Status cudaHostUnregister(void* pointer) { return release("cudaHostUnregister", pointer); }
ULPSCOPE_EXPORT Status cudaHostGetDevicePointer(void** result, void* pointer) { return answer(result, pointer); }

ULPSCOPE_EXPORT Status cudaMemcpy(void* to, const void* from, size_t size, int kind) {
  return call("cudaMemcpy",
              [&](Runtime& runtime) { copy_bytes(runtime, address_of(to), address_of(from), size, kind); });
}
ULPSCOPE_ALIAS(cudaMemcpy, _ptds);
ULPSCOPE_ALIAS(cudaMemcpy, Async);
ULPSCOPE_ALIAS(cudaMemcpy, Async_ptsz);

ULPSCOPE_EXPORT Status cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                    size_t height, int kind) {
  return call("cudaMemcpy2D", [&](Runtime& runtime) {
    if (width > std::min(to_pitch, from_pitch)) throw Refusal{kInvalidValue, "its rows are wider than their pitch."};
    for (size_t row = 0; row < height; ++row)
      copy_bytes(runtime, address_of(to) + row * to_pitch, address_of(from) + row * from_pitch, width, kind);
  });
}
ULPSCOPE_ALIAS(cudaMemcpy2D, _ptds);
ULPSCOPE_ALIAS(cudaMemcpy2D, Async);
ULPSCOPE_ALIAS(cudaMemcpy2D, Async_ptsz);

ULPSCOPE_EXPORT Status cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return call("cudaMemset", [&](Runtime& runtime) {
    if (width > 0) require_on_device(runtime, address_of(to), "destination");
    refusing(kInvalidValue, [&] {
      for (size_t row = 0; row < height; ++row)
        runtime.memory().fill(address_of(to) + row * pitch, static_cast<std::byte>(value), width);
    });
  });
}
ULPSCOPE_ALIAS(cudaMemset2D, _ptds);
ULPSCOPE_ALIAS(cudaMemset2D, Async);
ULPSCOPE_ALIAS(cudaMemset2D, Async_ptsz);

ULPSCOPE_EXPORT Status cudaMemset(void* to, int value, size_t size) { return cudaMemset2D(to, size, value, size, 1); }
ULPSCOPE_ALIAS(cudaMemset, _ptds);
ULPSCOPE_ALIAS(cudaMemset, Async);
ULPSCOPE_ALIAS(cudaMemset, Async_ptsz);

ULPSCOPE_EXPORT Status cudaMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset, int kind) {
  return call("cudaMemcpyToSymbol", [&](Runtime& runtime) {
    copy_bytes(runtime, runtime.variable(symbol) + offset, address_of(from), size, kind);
  });
}
ULPSCOPE_ALIAS(cudaMemcpyToSymbol, _ptds);
ULPSCOPE_ALIAS(cudaMemcpyToSymbol, Async);
ULPSCOPE_ALIAS(cudaMemcpyToSymbol, Async_ptsz);

ULPSCOPE_EXPORT Status cudaMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset, int kind) {
  return call("cudaMemcpyFromSymbol", [&](Runtime& runtime) {
    copy_bytes(runtime, address_of(to), runtime.variable(symbol) + offset, size, kind);
  });
}
ULPSCOPE_ALIAS(cudaMemcpyFromSymbol, _ptds);
ULPSCOPE_ALIAS(cudaMemcpyFromSymbol, Async);
ULPSCOPE_ALIAS(cudaMemcpyFromSymbol, Async_ptsz);

ULPSCOPE_EXPORT Status cudaGetSymbolAddress(Address* address, const void* symbol) {
  return call("cudaGetSymbolAddress", [&](Runtime& runtime) { *address = runtime.variable(symbol); });
}

ULPSCOPE_EXPORT Status cudaGetSymbolSize(size_t* size, const void* symbol) {
  return call("cudaGetSymbolSize", [&](Runtime& runtime) {
    *size = runtime.memory().find(runtime.variable(symbol)).allocation->data.size();
  });
}

ULPSCOPE_EXPORT Status cudaPointerGetAttributes(PointerAttributes* attributes, const void* pointer) {
  return call("cudaPointerGetAttributes", [&](Runtime& runtime) {
    const auto [allocation, offset, slot] = runtime.memory().find(address_of(pointer));
    const auto found = memory_types().find(slot);
    const MemoryType type = allocation == nullptr           ? kUnregistered
                            : found != memory_types().end() ? found->second
                            : allocation->is_host_visible   ? kManaged
                                                            : kOnDevice;
    *attributes = {type, type == kUnregistered ? -2 : 0, type == kUnregistered ? nullptr : pointer,
                   type == kOnDevice ? nullptr : pointer};
  });
}

ULPSCOPE_EXPORT Status cudaMemGetInfo(size_t* free, size_t* total) {
  return call("cudaMemGetInfo", [&](Runtime& runtime) {
    *free = *total = kDeviceBytes;
    for (const auto& [slot, type] : memory_types())
      *free -= std::min(*free, runtime.memory().table()[slot]->data.size());
  });
}

ULPSCOPE_EXPORT Status cudaDeviceReset() {
  return call("cudaDeviceReset", [&](Runtime& runtime) {
    for (const auto& [slot, type] : std::exchange(memory_types(), {})) runtime.memory().free(slot, true);
    runtime.device().reset_variables();
  });
}

// These are hints.
ULPSCOPE_EXPORT Status cudaMemPrefetchAsync() { return kSuccess; }
ULPSCOPE_ALIAS(cudaMemPrefetchAsync, _ptsz);
ULPSCOPE_EXPORT Status cudaMemAdvise() { return kSuccess; }

}  // namespace ulpscope::cudart
