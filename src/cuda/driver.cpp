#include "cuda/driver.h"

#include <dlfcn.h>

#include "base/error.h"

namespace ulpscope::cuda {
namespace {

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  require(library != nullptr,
          "--device cuda needs an NVIDIA GPU and its driver, and libcuda.so.1 is not here. Without the flag, the "
          "kernels run on the CPU.");
  const auto find = [library]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    require(function != nullptr, "--device cuda needs a driver for CUDA 12.4 or later. This one lacks {}.", name);
  };
  Driver loaded{};
  find(loaded.init, "cuInit");
  find(loaded.error_text, "cuGetErrorString");
  find(loaded.get_device, "cuDeviceGet");
  find(loaded.device_name, "cuDeviceGetName");
  find(loaded.create_context, "cuCtxCreate_v2");
  find(loaded.destroy_context, "cuCtxDestroy_v2");
  find(loaded.push_context, "cuCtxPushCurrent_v2");
  find(loaded.pop_context, "cuCtxPopCurrent_v2");
  find(loaded.synchronize, "cuCtxSynchronize");
  find(loaded.load_module, "cuModuleLoadDataEx");
  find(loaded.get_function, "cuModuleGetFunction");
  find(loaded.set_attribute, "cuFuncSetAttribute");
  find(loaded.parameter_info, "cuFuncGetParamInfo");
  find(loaded.allocate, "cuMemAlloc_v2");
  find(loaded.fill, "cuMemsetD8_v2");
  find(loaded.upload, "cuMemcpyHtoD_v2");
  find(loaded.download, "cuMemcpyDtoH_v2");
  find(loaded.launch, "cuLaunchKernel");
  loaded.check(loaded.init(0), "start");
  return loaded;
}

}  // namespace

std::string_view Driver::text_of(Status status) const {
  const char* text = nullptr;
  return error_text(status, &text) == 0 ? text : "an unknown error";
}

void Driver::check(Status status, std::string_view action) const {
  if (status != 0) fail("CUDA could not {}: {}.", action, text_of(status));
}

const Driver& driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

}  // namespace ulpscope::cuda
