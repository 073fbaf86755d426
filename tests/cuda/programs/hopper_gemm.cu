// D = A B^T on Hopper: a producer warp multicasts tiles in a cluster of two, a warpgroup multiplies them, and a tensor
// copy stores the result. The argument names one step to leave out, or "nothing". It reads a.bin and b.bin, and writes
// d.bin.

#include <cuda.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <vector>

constexpr int kM = 120, kN = 64, kK = 312;
constexpr int kTile = 64, kStages = 2;
constexpr int kTileBytes = kTile * kTile * sizeof(half);

enum Step {
  kNothing,
  kStartBarrier,
  kLoadWait,
  kSlotWait,
  kWgmmaFence,
  kGroupWait,
  kLastWait,
  kProxyFence,
  kStoreBarrier,
  kStoreWait,
  kEndBarrier,
  kHalfTheBytes
};
const char* const kStepNames[] = {"nothing",       "start_barrier", "load_wait",   "slot_wait",
                                  "wgmma_fence",   "group_wait",    "last_wait",   "proxy_fence",
                                  "store_barrier", "store_wait",    "end_barrier", "half_the_bytes"};

struct Shared {
  alignas(1024) half a[kStages][kTile][kTile];
  half b[kStages][kTile][kTile];
  float d[kTile][kTile];
  uint64_t full[kStages], empty[kStages];
};

__device__ uint32_t address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void wait(const uint64_t& barrier, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(
                   address(&barrier)),
               "r"(parity)
               : "memory");
}

__device__ void meet_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Rows of 128 bytes under the widest swizzle, with 1024 bytes from one group of 8 to the next.
__device__ uint64_t descriptor(const half* start) {
  return (address(start) & 0x3FFFF) >> 4 | uint64_t{64} << 32 | uint64_t{1} << 62;
}

#define EIGHT(i)                                                                                              \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), \
      "+f"(d[i + 7])

__device__ void multiply(float (&d)[32], const half* a, const half* b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, "
      "%14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, "
      "0, 0;"
      : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
      : "l"(descriptor(a)), "l"(descriptor(b)));
}

__device__ void produce(Shared& s, const CUtensorMap& a, const CUtensorMap& b, Step omitted) {
  for (int i = 0; i * kTile < kK; ++i) {
    const int slot = i % kStages;
    if (i >= kStages && omitted != kSlotWait) wait(s.empty[slot], (i / kStages - 1) % 2);
    const uint32_t full = address(&s.full[slot]);
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(full),
                 "r"(omitted == kHalfTheBytes ? kTileBytes : 2 * kTileBytes));
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
            address(s.a[slot])),
        "l"(&a), "r"(i * kTile), "r"(blockIdx.x * kTile), "r"(full)
        : "memory");
    // Each block fetches half of B for both.
    const int row = blockIdx.x * kTile / 2;
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, "
        "{%2, %3}], [%4], %5;" ::"r"(address(s.b[slot][row])),
        "l"(&b), "r"(i * kTile), "r"(row), "r"(full), "h"(uint16_t{3})
        : "memory");
  }
}

__device__ void consume(Shared& s, const CUtensorMap& result, Step omitted) {
  float d[32] = {};
  for (int i = 0; i * kTile < kK; ++i) {
    const int slot = i % kStages;
    if (omitted != kLoadWait || i < 3) wait(s.full[slot], i / kStages % 2);
    if (omitted != kWgmmaFence) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for (int k = 0; k < kTile; k += 16) multiply(d, &s.a[slot][0][k], &s.b[slot][0][k]);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    if (omitted != kGroupWait) asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
    if (i == 0 || threadIdx.x >= 2) continue;
    asm volatile(
        "{ .reg .b32 at; mapa.shared::cluster.u32 at, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [at]; }" ::"r"(
            address(&s.empty[(i - 1) % kStages])),
        "r"(threadIdx.x)
        : "memory");
  }
  if (omitted != kLastWait) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  for (int i = 0; i < 32; ++i) s.d[row + i / 2 % 2 * 8][i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2] = d[i];
  if (omitted != kProxyFence) asm volatile("fence.proxy.async;" ::: "memory");
  if (omitted != kStoreBarrier) asm volatile("bar.sync 1, 128;" ::: "memory");
  if (threadIdx.x != 127) return;
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, %1}], [%2]; cp.async.bulk.commit_group;" ::"l"(
          &result),
      "r"(blockIdx.x * kTile), "r"(address(s.d))
      : "memory");
  if (omitted != kStoreWait) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

__global__ void __cluster_dims__(2) gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                                         const __grid_constant__ CUtensorMap d, Step omitted) {
  extern __shared__ Shared s[];
  if (threadIdx.x < kStages) {
    asm volatile(
        "mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], 2;" ::"r"(address(&s->full[threadIdx.x])),
        "r"(address(&s->empty[threadIdx.x])));
    asm volatile("fence.mbarrier_init.release.cluster;");
  }
  omitted == kStartBarrier ? __syncthreads() : meet_cluster();
  if (threadIdx.x < 128) consume(*s, d, omitted);
  if (threadIdx.x == 128) produce(*s, a, b, omitted);
  if (omitted != kEndBarrier) meet_cluster();
}

template <typename T>
T* buffer(const char* path, size_t count) {
  std::vector<T> values(count);
  T* on_device = nullptr;
  cudaMalloc(&on_device, count * sizeof(T));
  if (path == nullptr) return on_device;
  FILE* file = std::fopen(path, "rb");
  cudaMemcpy(on_device, values.data(), std::fread(values.data(), sizeof(T), count, file) * sizeof(T),
             cudaMemcpyHostToDevice);
  std::fclose(file);
  return on_device;
}

template <typename T>
CUtensorMap map_of(T* data, uint64_t rows, uint64_t columns, uint32_t box_rows) {
  const uint64_t extents[] = {columns, rows}, strides[] = {columns * sizeof(T)};
  const uint32_t box[] = {kTile, box_rows}, steps[] = {1, 1};
  CUtensorMap map;
  cuTensorMapEncodeTiled(&map, sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2,
                         data, extents, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                         sizeof(T) == 2 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
                         CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

int main(int /*argc*/, char** argv) {
  int omitted = std::size(kStepNames) - 1;
  while (omitted > 0 && std::strcmp(kStepNames[omitted], argv[1]) != 0) --omitted;
  float* d = buffer<float>(nullptr, kM * kN);
  cudaFuncSetAttribute(gemm, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  gemm<<<2, 160, sizeof(Shared)>>>(map_of(buffer<half>("a.bin", kM * kK), kM, kK, kTile),
                                   map_of(buffer<half>("b.bin", kN * kK), kN, kK, kTile / 2), map_of(d, kM, kN, kTile),
                                   Step(omitted));
  std::vector<float> results(kM * kN);
  cudaMemcpy(results.data(), d, sizeof(float) * results.size(), cudaMemcpyDeviceToHost);
  FILE* file = std::fopen("d.bin", "wb");
  std::fwrite(results.data(), sizeof(float), results.size(), file);
  return std::fclose(file) != 0 || cudaGetLastError() != cudaSuccess;
}
