#include "api/runners.h"

#include <array>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "cuda/device_runner.h"
#include "device/launch_runner.h"
#include "wgsl/runner.h"

namespace ulpscope {
namespace {

struct RunnerRow {
  KernelLanguage language;
  // The device's name. It is empty if the runner interprets the name itself.
  std::string_view device;
  RunnerFactory make;
};

[[maybe_unused]] std::unique_ptr<Runner> refuse_as_left_out(const Launch& launch) {
  const bool is_wgsl = launch.language == KernelLanguage::wgsl;
  fail("this ulpscope was built without {}. Build it with -D{}=ON.", is_wgsl ? "WebGPU" : "CUDA's driver",
       is_wgsl ? "ULPSCOPE_WEBGPU" : "ULPSCOPE_CUDA");
}

// The first row of a language is its default.
constexpr auto kRunners = std::to_array<RunnerRow>({
    {KernelLanguage::ptx, "cpu", ptx::make_interpreter},
#if ULPSCOPE_CUDA
    {KernelLanguage::ptx, "cuda", cuda::make_device_runner},
#else
    {KernelLanguage::ptx, "cuda", refuse_as_left_out},
#endif
#if ULPSCOPE_WEBGPU
    {KernelLanguage::wgsl, "", wgsl::make_webgpu_runner},
#else
    {KernelLanguage::wgsl, "", refuse_as_left_out},
#endif
});

}  // namespace

std::unique_ptr<Runner> make_runner(const Launch& launch) {
  require(launch.language == KernelLanguage::ptx || !launch.captures_mma, "--capture-mma is for CUDA kernels.");
  std::vector<std::string_view> devices;
  for (const RunnerRow& row : kRunners) {
    if (row.language != launch.language) continue;
    if (launch.device.empty() || row.device.empty() || launch.device == row.device) return row.make(launch);
    devices.push_back(row.device);
  }
  fail("{} is not a device for these kernels. Use {}.", quote(launch.device), join(devices, " or "));
}

}  // namespace ulpscope
