// The toolkit's ways for threads to work together. Each kernel takes x and y, with an int for each thread.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cassert>
#include <cstdio>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;

constexpr int kThreads = 128;

__device__ int own_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void sum_of_64(const int* x, int* y) {
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  y[own_index()] = cg::reduce(tile, x[own_index()], cg::plus<int>());
}

extern "C" __global__ void scan_of_odd_lanes(const int* x, int* y) {
  int value = x[own_index()];
  if (value % 2 != 0) value = cg::inclusive_scan(cg::coalesced_threads(), value);
  y[own_index()] = value;
}

extern "C" __global__ void reverse_grid(const int* x, int* y) {
  const cg::grid_group grid = cg::this_grid();
  y[own_index()] = x[own_index()];
  grid.sync();
  const int opposite = y[grid.size() - 1 - own_index()];
  grid.sync();
  y[own_index()] = opposite;
}

extern "C" __global__ void reverse_by_group_copy(const int* x, int* y) {
  __shared__ int tile[kThreads];
  const cg::thread_block block = cg::this_thread_block();
  cg::memcpy_async(block, tile, x + blockIdx.x * kThreads, sizeof tile);
  cg::wait(block);
  y[own_index()] = tile[kThreads - 1 - threadIdx.x];
}

extern "C" __global__ void reverse_by_barrier(const int* x, int* y) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ int tile[kThreads];
  if (threadIdx.x == 0) init(&barrier, kThreads);
  __syncthreads();
  cuda::memcpy_async(&tile[threadIdx.x], &x[own_index()], sizeof(int), barrier);
  barrier.arrive_and_wait();
  y[own_index()] = tile[kThreads - 1 - threadIdx.x];
}

// Each block adds up the reversed rows of all blocks, with the next row on its way.
extern "C" __global__ void sum_by_pipeline(const int* x, int* y) {
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  __shared__ int tiles[2][kThreads];
  const cg::thread_block block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int row = 0, fetched = 0; row < gridDim.x; ++row) {
    for (; fetched < gridDim.x && fetched < row + 2; ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, tiles[fetched % 2], x + fetched * kThreads, sizeof tiles[0], pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += tiles[row % 2][kThreads - 1 - threadIdx.x];
    pipeline.consumer_release();
  }
  y[own_index()] = sum;
}

__device__ int blocks_done = 0;

// Each block waits for the one before it.
extern "C" __global__ void running_sum_of_blocks(const int* x, int* y) {
  cuda::atomic_ref<int, cuda::thread_scope_device> done(blocks_done);
  while (done.load(cuda::memory_order_acquire) != blockIdx.x) {
  }
  y[own_index()] = x[own_index()] + (blockIdx.x > 0 ? y[own_index() - kThreads] : 0);
  __syncthreads();
  if (threadIdx.x == 0) done.store(blockIdx.x + 1, cuda::memory_order_release);
}

extern "C" __global__ void sum_under_a_lock(const int* x, int* y) {
  __shared__ int lock;
  __shared__ int sum;
  if (threadIdx.x == 0) lock = sum = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) {
  }
  __threadfence_block();
  sum += x[own_index()];
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  y[own_index()] = sum;
}

__device__ void atomic_maximum(float* address, float value) {
  int* const word = reinterpret_cast<int*>(address);
  int old = *word;
  int assumed;
  do {
    assumed = old;
    old = atomicCAS(word, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (assumed != old);
}

extern "C" __global__ void maximum_by_exchange(const int* x, int* y) {
  __shared__ float largest;
  if (threadIdx.x == 0) largest = 0;
  __syncthreads();
  atomic_maximum(&largest, x[own_index()]);
  __syncthreads();
  y[own_index()] = largest;
}

extern "C" __global__ void talk(const int* x, int* y) {
  const int i = own_index();
  if (i % 200 == 1) printf("%3d|%-5s|%.2f|%llx|%c|%e|100%%\n", i, "ab", i / 8.0F, 1ULL << 40, 'z', -0.5);
  assert(x[i] >= 0);
  y[i] = x[i];
}
