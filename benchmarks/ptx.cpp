#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/parallel.h"
#include "device/launch_runner.h"
#include "launch/launch_file.h"

namespace {

using namespace ulpscope;

struct Prepared {
  Launch launch;
  std::unique_ptr<Runner> runner;
};

constexpr int kChains = 8;

}  // namespace

// Reads the launch file and its kernels, so that those are not timed. The result is never freed.
extern "C" void benchmark_ptx_prepare(const char* path, bool checks_faults, Prepared** result) {
  Prepared& prepared = *(*result = new Prepared{LaunchFile(path, {}).launch()});
  prepared.runner = (checks_faults ? ptx::make_interpreter : ptx::make_unchecked_interpreter)(prepared.launch);
}

// There is a pointer for each buffer. Inputs are read from there, and outputs are copied there.
extern "C" void benchmark_ptx_run(const Prepared* prepared, std::byte* const* buffers, int threads) {
  const Launch& launch = prepared->launch;
  std::vector<std::optional<Bytes>> contents(launch.buffers.size());
  for (size_t i = 0; i < contents.size(); ++i) {
    if (launch.buffers[i].role != BufferRole::input) continue;
    contents[i] = Bytes::adopt(std::vector(buffers[i], buffers[i] + launch.buffers[i].size_in_bytes()));
  }
  with_threads(threads, [&] {
    prepared->runner->start(contents);
    for (size_t pass = 0; pass < launch.passes.size(); ++pass) prepared->runner->run_pass(pass);
  });
  for (size_t i = 0; i < contents.size(); ++i) {
    if (launch.buffers[i].role != BufferRole::output) continue;
    std::memcpy(buffers[i], prepared->runner->read(i).span().data(), launch.buffers[i].size_in_bytes());
  }
}

// The kernel `chains` of ptx_kernels.cu, with one scalar fused multiply-add instruction for each of its own.
extern "C"
#ifdef __x86_64__
    [[gnu::target("fma")]]
#endif
    void benchmark_scalar_chains(const float* x, int threads, int steps, float factor, float* y) {
  for (int thread = 0; thread < threads; ++thread) {
    std::array<float, kChains> sums;
    for (int i = 0; i < kChains; ++i) sums[i] = static_cast<float>(i);
    for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 8
      for (float& sum : sums) {
        sum = std::fma(sum, factor, x[thread]);
        // Keeps the compiler from vectorising.
#ifdef __x86_64__
        asm volatile("" : "+x"(sum));
#else
        asm volatile("" : "+w"(sum));
#endif
      }
    }
    y[thread] = 0;
#pragma GCC unroll 8
    for (const float sum : sums) y[thread] += sum;
  }
}
