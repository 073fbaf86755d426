#pragma once

// The few functions of the CUDA driver that a launch needs. They are looked up at run time, so that ulpscope builds
// without the toolkit and runs without a GPU. Names, types and constants follow NVIDIA's CUDA Driver API reference.

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ulpscope::cuda {

using Status = int;
// A context, a module, a function or a stream.
using Handle = void*;
using Address = uint64_t;

struct Driver {
  Status (*init)(unsigned flags);
  Status (*error_text)(Status status, const char** text);
  Status (*get_device)(int* device, int ordinal);
  Status (*device_name)(char* name, int capacity, int device);
  Status (*create_context)(Handle* context, unsigned flags, int device);
  Status (*destroy_context)(Handle context);
  Status (*push_context)(Handle context);
  Status (*pop_context)(Handle* context);
  Status (*synchronize)();
  Status (*load_module)(Handle* module, const void* image, unsigned option_count, int* options, void** values);
  Status (*get_function)(Handle* function, Handle module, const char* name);
  Status (*set_attribute)(Handle function, int attribute, int value);
  Status (*parameter_info)(Handle function, size_t index, size_t* offset, size_t* size);
  Status (*allocate)(Address* address, size_t size);
  Status (*fill)(Address address, unsigned char byte, size_t size);
  Status (*upload)(Address to, const void* from, size_t size);
  Status (*download)(void* to, Address from, size_t size);
  Status (*launch)(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Handle stream, void** arguments,
                   void** extra);

  std::string_view text_of(Status status) const;
  // Throws unless the status is success. `action` completes "CUDA could not ...".
  void check(Status status, std::string_view action) const;
};

inline constexpr int kErrorLogOption = 5;
inline constexpr int kErrorLogSizeOption = 6;
inline constexpr int kDynamicSharedMemoryAttribute = 8;

// Returns the driver, which is loaded and initialised on first use. Throws if there is no driver or no GPU.
const Driver& driver();

}  // namespace ulpscope::cuda
