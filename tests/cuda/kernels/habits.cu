// Kernels as people write them for inference: templates, the math library, vector types, cooperative groups, wmma and
// the pipeline primitives. The tests compile them with several sets of flags.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cassert>
#include <cfloat>
#include <cstdint>

namespace cg = cooperative_groups;

constexpr unsigned kAllLanes = 0xFFFFFFFF;

template <typename Operation>
__device__ float block_reduce(float x, float identity, Operation operation) {
  static __shared__ float of_warp[32];
  for (int offset = warpSize / 2; offset > 0; offset /= 2) x = operation(x, __shfl_down_sync(kAllLanes, x, offset));
  __syncthreads();
  if (threadIdx.x % warpSize == 0) of_warp[threadIdx.x / warpSize] = x;
  __syncthreads();
  x = threadIdx.x % warpSize < blockDim.x / warpSize ? of_warp[threadIdx.x % warpSize] : identity;
  for (int offset = warpSize / 2; offset > 0; offset /= 2) x = operation(x, __shfl_xor_sync(kAllLanes, x, offset));
  return x;
}

__global__ void softmax(const float* __restrict__ x, int columns, float* __restrict__ y) {
  extern __shared__ float row[];
  assert(blockDim.x % warpSize == 0);
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) {
    row[i] = __ldg(&x[blockIdx.x * columns + i]);
    largest = fmaxf(largest, row[i]);
  }
  largest = block_reduce(largest, -FLT_MAX, [](float a, float b) { return fmaxf(a, b); });
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += row[i] = expf(row[i] - largest);
  sum = block_reduce(sum, 0, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < columns; i += blockDim.x) y[blockIdx.x * columns + i] = row[i] / sum;
}

// A warp takes a row, four values at a time.
__global__ void layer_norm(const float4* x, int rows, int columns, float epsilon, float4* y) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
  if (row >= rows) return;
  const int quads = columns / 4;
  float sum = 0;
  double squares = 0;
  for (int i = warp.thread_rank(); i < quads; i += warp.size()) {
    const float4 v = __ldcs(&x[row * quads + i]);
    sum += v.x + v.y + v.z + v.w;
    squares += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  }
  const float mean = cg::reduce(warp, sum, cg::plus<float>()) / columns;
  const float scale = rsqrt(cg::reduce(warp, squares, cg::plus<double>()) / columns - mean * mean + epsilon);
  for (int i = warp.thread_rank(); i < quads; i += warp.size()) {
    const float4 v = x[row * quads + i];
    __stcs(&y[row * quads + i],
           make_float4((v.x - mean) * scale, (v.y - mean) * scale, (v.z - mean) * scale, (v.w - mean) * scale));
  }
}

// Causal attention with a running softmax. A thread takes a query, and tiles of keys pass through shared memory.
template <int kWidth, int kTile>
__global__ void flash_attention(const float* q, const float* k, const float* v, int length, float* o) {
  __shared__ float keys[kTile][kWidth];
  __shared__ float values[kTile][kWidth];
  const int query = blockIdx.x * blockDim.x + threadIdx.x;
  float sums[kWidth] = {};
  float largest = -INFINITY;
  float total = 0;
  for (int start = 0; start < length; start += kTile) {
    for (int i = threadIdx.x; i < kTile * kWidth && start * kWidth + i < length * kWidth; i += blockDim.x) {
      keys[i / kWidth][i % kWidth] = k[start * kWidth + i];
      values[i / kWidth][i % kWidth] = v[start * kWidth + i];
    }
    __syncthreads();
    for (int j = 0; j < kTile && start + j <= query && query < length; ++j) {
      float score = 0;
      for (int c = 0; c < kWidth; ++c) score += q[query * kWidth + c] * keys[j][c];
      score /= sqrtf(kWidth);
      const float next = max(largest, score);
      const float decay = __expf(largest - next);
      const float p = exp2f((score - next) * 1.44269504F);
      for (int c = 0; c < kWidth; ++c) sums[c] = sums[c] * decay + p * values[j][c];
      total = total * decay + p;
      largest = next;
    }
    __syncthreads();
  }
  if (query >= length) return;
  for (int c = 0; c < kWidth; ++c) o[query * kWidth + c] = __fdividef(sums[c], total);
}
template __global__ void flash_attention<8, 16>(const float*, const float*, const float*, int, float*);

__global__ void tiled_gemm(const float* a, const float* b, int m, int n, int k, float* c) {
  constexpr int kTile = 16;
  __shared__ float a_tile[kTile][kTile + 1];
  __shared__ float b_tile[kTile][kTile + 1];
  const int row = blockIdx.y * kTile + threadIdx.y;
  const int column = blockIdx.x * kTile + threadIdx.x;
  float sum = 0;
  for (int start = 0; start < k; start += kTile) {
    a_tile[threadIdx.y][threadIdx.x] = row < m && start + threadIdx.x < k ? a[row * k + start + threadIdx.x] : 0;
    b_tile[threadIdx.y][threadIdx.x] =
        start + threadIdx.y < k && column < n ? b[(start + threadIdx.y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < kTile; ++i) sum += a_tile[threadIdx.y][i] * b_tile[i][threadIdx.x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

// One warp for each 16 x 16 results, with the next tiles on their way while it multiplies.
__global__ void wmma_gemm(const half* a, const half* b, int n, int k, float* c) {
  using namespace nvcuda;
  __shared__ alignas(32) half tiles[2][2][16 * 16];
  const auto fetch = [&](int step) {
    const int row = threadIdx.x / 2;
    const int column = threadIdx.x % 2 * 8;
    __pipeline_memcpy_async(&tiles[step % 2][0][8 * threadIdx.x], &a[(16 * blockIdx.y + row) * k + 16 * step + column],
                            16);
    __pipeline_memcpy_async(&tiles[step % 2][1][8 * threadIdx.x], &b[(16 * step + row) * n + 16 * blockIdx.x + column],
                            16);
  };
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_part;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b_part;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::fill_fragment(sums, 0);
  fetch(0);
  __pipeline_commit();
  for (int step = 0; step < k / 16; ++step) {
    if (step + 1 < k / 16) fetch(step + 1);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncwarp();
    wmma::load_matrix_sync(a_part, tiles[step % 2][0], 16);
    wmma::load_matrix_sync(b_part, tiles[step % 2][1], 16);
    wmma::mma_sync(sums, a_part, b_part, sums);
    __syncwarp();
  }
  wmma::store_matrix_sync(c + 16 * blockIdx.y * n + 16 * blockIdx.x, sums, n, wmma::mem_row_major);
}

__constant__ float kGeluTerms[] = {0.7978845608F, 0.044715F};

// One row of y for each function.
__global__ void math_library(const float* x, int count, float* y) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const float v = x[i];
    float sine, cosine;
    sincosf(v, &sine, &cosine);
    const float results[] = {0.5F * v * (1 + tanhf(kGeluTerms[0] * (v + kGeluTerms[1] * v * v * v))),
                             0.5F * v * (1 + erff(v * 0.70710678F)),
                             log1pf(expf(v)),
                             powf(10000.0F, -v / 8),
                             sine,
                             cosine,
                             logf(fabsf(v) + 1),
                             atan2f(v, 0.5F),
                             fmodf(v, 0.75F),
                             copysignf(roundf(v * 4), -v) + floorf(v) + __saturatef(v),
                             static_cast<float>(exp(double{v} / 4) + log(1.0 + v * v) + sin(double{v}))};
    for (int f = 0; f < sizeof results / sizeof results[0]; ++f) y[f * count + i] = results[f];
  }
}

// Every result is rounded as NumPy rounds it.
__global__ void narrow_arithmetic(const half2* a, const half2* b, int pairs, half2* halves, float2* brains,
                                  __nv_fp8x2_e4m3* bytes) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= pairs) return;
  const half2 sum = __hadd2_rn(__hmul2_rn(a[i], b[i]), __hmax2(a[i], __float2half2_rn(0)));
  halves[i] = __hmul2_rn(sum, __hgt2(__habs2(a[i]), __lowhigh2highlow(b[i])));
  const __nv_bfloat162 x = __float22bfloat162_rn(__half22float2(a[i]));
  const __nv_bfloat162 y = __floats2bfloat162_rn(__low2float(b[i]), __high2float(b[i]));
  brains[i] = __bfloat1622float2(__hmin2(__hfma2(x, y, __hneg2(x)), __hsub2_rn(x, y)));
  bytes[i] = __nv_fp8x2_e4m3(__half22float2(sum));
}

// Absolute-maximum quantisation, eight lanes to a group of 32, as llama.cpp's Q8 has it.
struct QuantisedGroup {
  float scale;
  int8_t codes[32];
};

__global__ void quantise(const float4* x, QuantisedGroup* groups) {
  const auto eight = cg::tiled_partition<8>(cg::this_thread_block());
  const size_t i = cg::this_grid().thread_rank();
  const float4 v = x[i];
  const float largest = fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)), fmaxf(fabsf(v.z), fabsf(v.w)));
  const float scale = __fdiv_rn(127, cg::reduce(eight, largest, cg::greater<float>()));
  const auto code = [&](float value) { return static_cast<signed char>(__float2int_rn(value * scale)); };
  reinterpret_cast<char4*>(groups[i / 8].codes)[eight.thread_rank()] = {code(v.x), code(v.y), code(v.z), code(v.w)};
  if (eight.thread_rank() == 0) groups[i / 8].scale = scale;
}

__device__ unsigned finished_blocks = 0;

// A histogram in shared memory, a float maximum by compare-and-swap, and a last block that adds up the others' counts.
__global__ void statistics(const float* x, int count, int* histogram, float* largest, int* positives_of_block,
                           int* positives) {
  __shared__ int bins[16];
  __shared__ bool is_last;
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) {
    const int bin = min(max(__float2int_rd(x[i]) + 8, 0), 15);
    const unsigned peers = __match_any_sync(__activemask(), bin);
    if (__ffs(peers) - 1 == threadIdx.x % 32) atomicAdd(&bins[bin], __popc(peers));
    int* const word = reinterpret_cast<int*>(largest);
    int seen = *reinterpret_cast<volatile int*>(word);
    while (__int_as_float(seen) < x[i]) seen = atomicCAS(word, seen, __float_as_int(x[i]));
  }
  const int here = __syncthreads_count(i < count && x[i] > 0);
  if (threadIdx.x < 16) atomicAdd(&histogram[threadIdx.x], bins[threadIdx.x]);
  if (threadIdx.x == 0) {
    positives_of_block[blockIdx.x] = here;
    __threadfence();
    is_last = atomicInc(&finished_blocks, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last || threadIdx.x >= 32) return;
  const volatile int* counts = positives_of_block;
  const int total = __reduce_add_sync(kAllLanes, threadIdx.x < gridDim.x ? counts[threadIdx.x] : 0);
  if (threadIdx.x == 0) *positives = total;
}

// A bitonic sort of one block's values, as top-k sampling does it.
__global__ void argsort(const float* x, int* order) {
  extern __shared__ int indices[];
  const int i = threadIdx.x;
  x += blockIdx.x * blockDim.x;
  indices[i] = i;
  __syncthreads();
  for (int size = 2; size <= blockDim.x; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      const int other = i ^ stride;
      if (other > i && (x[indices[i]] > x[indices[other]]) == ((i & size) == 0)) {
        const int moved = indices[i];
        indices[i] = indices[other];
        indices[other] = moved;
      }
      __syncthreads();
    }
  }
  order[blockIdx.x * blockDim.x + i] = indices[i];
}
