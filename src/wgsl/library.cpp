#include "wgsl/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.h"

namespace ulpscope::wgsl::native {
namespace {

constexpr uint32_t kRelease = 27;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<std::string> places_of_library() {
  if (std::string named = environment("ULPSCOPE_WGPU"); !named.empty()) return {named};
  const std::string in_wheel = "/wgpu/resources/libwgpu_native-release.so";
  std::string cache = environment("XDG_CACHE_HOME");
  if (cache.empty()) cache = environment("HOME") + "/.cache";
  // The first two places are beside our Python package, as seen from its module and from its command. The third is
  // where scripts/webgpu puts the library, and the last two use conda-forge's name for it.
  return {"$ORIGIN/.." + in_wheel, "$ORIGIN/../.." + in_wheel,
          fmt::format("{}/ulpscope/wgpu-{}{}", cache, kRelease, in_wheel),
          environment("CONDA_PREFIX") + "/lib/libwgpu_native.so", "libwgpu_native.so"};
}

void* open_library() {
  const std::vector<std::string> places = places_of_library();
  std::string finding = places.size() == 1 ? fmt::format("ULPSCOPE_WGPU={} is no such library", places[0])
                                           : std::string("it was not found");
  for (const std::string& place : places) {
    void* library = dlopen(place.c_str(), RTLD_NOW);
    auto* version = library == nullptr ? nullptr : reinterpret_cast<uint32_t (*)()>(dlsym(library, "wgpuGetVersion"));
    if (version == nullptr) continue;
    if (version() >> 24 == kRelease) return library;
    finding = fmt::format("{} is release {}", place, version() >> 24);
  }
  fail(
      "running WGSL needs wgpu-native {}, and {}. Get it with scripts/webgpu or the Python package's extra [webgpu], "
      "or set ULPSCOPE_WGPU to its libwgpu_native.so.",
      kRelease, finding);
}

}  // namespace

Library load_library() {
  void* library = open_library();
  const auto find = [library]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    require(function != nullptr, "this copy of wgpu-native lacks {}.", name);
  };
  Library loaded{};
  find(loaded.create_instance, "wgpuCreateInstance");
  find(loaded.enumerate_adapters, "wgpuInstanceEnumerateAdapters");
  find(loaded.adapter_info, "wgpuAdapterGetInfo");
  find(loaded.adapter_limits, "wgpuAdapterGetLimits");
  find(loaded.has_feature, "wgpuAdapterHasFeature");
  find(loaded.request_device, "wgpuAdapterRequestDevice");
  find(loaded.get_queue, "wgpuDeviceGetQueue");
  find(loaded.poll, "wgpuDevicePoll");
  find(loaded.create_buffer, "wgpuDeviceCreateBuffer");
  find(loaded.create_texture, "wgpuDeviceCreateTexture");
  find(loaded.create_view, "wgpuTextureCreateView");
  find(loaded.create_sampler, "wgpuDeviceCreateSampler");
  find(loaded.create_module, "wgpuDeviceCreateShaderModule");
  find(loaded.create_group_layout, "wgpuDeviceCreateBindGroupLayout");
  find(loaded.create_pipeline_layout, "wgpuDeviceCreatePipelineLayout");
  find(loaded.create_pipeline, "wgpuDeviceCreateComputePipeline");
  find(loaded.create_group, "wgpuDeviceCreateBindGroup");
  find(loaded.write_buffer, "wgpuQueueWriteBuffer");
  find(loaded.write_texture, "wgpuQueueWriteTexture");
  find(loaded.map_buffer, "wgpuBufferMapAsync");
  find(loaded.mapped_range, "wgpuBufferGetConstMappedRange");
  find(loaded.destroy_buffer, "wgpuBufferDestroy");
  find(loaded.create_encoder, "wgpuDeviceCreateCommandEncoder");
  find(loaded.begin_pass, "wgpuCommandEncoderBeginComputePass");
  find(loaded.set_pipeline, "wgpuComputePassEncoderSetPipeline");
  find(loaded.set_group, "wgpuComputePassEncoderSetBindGroup");
  find(loaded.dispatch, "wgpuComputePassEncoderDispatchWorkgroups");
  find(loaded.end_pass, "wgpuComputePassEncoderEnd");
  find(loaded.copy_buffer, "wgpuCommandEncoderCopyBufferToBuffer");
  find(loaded.copy_texture, "wgpuCommandEncoderCopyTextureToBuffer");
  find(loaded.finish, "wgpuCommandEncoderFinish");
  find(loaded.submit, "wgpuQueueSubmit");
  return loaded;
}

}  // namespace ulpscope::wgsl::native
