#include "api/runners.h"

#include "base/error.h"
#include "base/text.h"
#include "ptx/interpreter.h"
#include "wgsl/runner.h"

namespace ulpscope {

std::unique_ptr<Runner> make_runner(const Launch& launch) {
  if (launch.language == KernelLanguage::wgsl) {
    require(!launch.captures_mma, "--capture-mma is for CUDA kernels.");
    return wgsl::make_webgpu_runner(launch);
  }
  require(launch.device.empty() || launch.device == "cpu",
          "{} is not a device for CUDA kernels, which run on the CPU. To check a GPU's results, dump them with dump.h.",
          quote(launch.device));
  return ptx::make_interpreter(launch);
}

}  // namespace ulpscope
