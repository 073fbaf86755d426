#pragma once

// The state of the library that `ulpscope exec` puts in place of NVIDIA's. It has one device, and does all work at
// once, in the order of the calls. Names, types and constants follow the CUDA Runtime API reference, so that it builds
// without the toolkit.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/function_ref.h"
#include "device/device.h"
#include "device/fat_binary.h"

#define ULPSCOPE_EXPORT extern "C" [[gnu::visibility("default")]]
// A second name for a function, such as the one that --default-stream per-thread gives it.
#define ULPSCOPE_ALIAS(name, suffix) ULPSCOPE_EXPORT [[gnu::alias(#name)]] decltype(name) name##suffix

namespace ulpscope::cudart {

using ptx::Address;
using ptx::address_of;
using Handle = void*;

// The size of memory that the device reports.
inline constexpr size_t kDeviceBytes = size_t{16} << 30;

enum Status : int {  // NOLINT(performance-enum-size): it is C's cudaError_t.
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidConfiguration = 9,
  kInvalidSymbol = 13,
  kInvalidDeviceFunction = 98,
  kInvalidDevice = 101,
  kCooperativeLaunchTooLarge = 720,
  kInvalidClusterSize = 912,
};

// An error that a GPU would return too, and that the program may handle.
struct Refusal {
  Status status;
  std::string reason;
};

// The device code of one source file.
struct Binary {
  std::vector<const void*> fat_binaries;
  // This is empty until the binary is first used.
  std::vector<ptx::LoadedModule*> modules;
};

struct Symbol {
  Binary* binary;
  std::string name;
  // The attributes of a kernel, as cudaFuncSetAttribute has set them.
  int64_t most_dynamic_shared = -1;
  bool allows_large_clusters = false;
};

class Runtime {
 public:
  Binary& add_binary(std::vector<const void*> fat_binaries);
  // Registers a symbol under the address of its stand-in on the host.
  void add_symbol(const void* host, Symbol symbol) { symbols_.insert_or_assign(host, std::move(symbol)); }
  void remove_binary(Binary& binary);

  // The first use chooses the unit.
  ptx::Device& device();
  ptx::DeviceMemory& memory() { return device().memory(); }
  // These throw a Refusal for an address that no symbol has.
  Symbol& symbol(const void* host, Status otherwise);
  ptx::Kernel& kernel(const void* host);
  Address variable(const void* host);

  // Returns a name such as "allocation 3 of cudaMalloc".
  std::string next_allocation_name(std::string_view call) {
    return fmt::format("allocation {} of {}", ++allocations_, call);
  }

 private:
  const MatrixUnit& default_unit() const;
  ptx::LoadedModule& module_of(const Symbol& symbol);

  std::deque<Binary> binaries_;
  std::map<const void*, Symbol> symbols_;
  std::unique_ptr<ptx::Device> device_;
  int64_t allocations_ = 0;
};

// Runs one call of the API, on one thread at a time. A Refusal is noted on standard error and returned, and also
// becomes the thread's last error. A KernelFault or an Error ends the process.
Status call(std::string_view name, FunctionRef<void(Runtime&)> body) noexcept;

// Runs `body`, and turns an Error into a Refusal.
void refusing(Status status, FunctionRef<void()> body);

Status& last_error();
// Appends a record for the `exec` command to read; see device/exec_protocol.h.
void add_record(std::string_view word, std::string_view text);

template <typename T, typename Value>
Status answer(T* result, Value value) {
  if (result == nullptr) return last_error() = kInvalidValue;
  *result = static_cast<T>(value);
  return kSuccess;
}

}  // namespace ulpscope::cudart
