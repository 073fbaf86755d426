#include <cuda_fp16.h>

__device__ float sum_over_block(float value) {
  __shared__ float partial[4];
  for (int gap = 16; gap > 0; gap /= 2) value += __shfl_xor_sync(0xffffffff, value, gap);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  float total = 0.0f;
  for (int warp = 0; warp < 4; ++warp) total += partial[warp];
  __syncthreads();
  return total;
}

extern "C" __global__ void warp_layer_norm(const __half* x, const __half* w, int n, __half* y) {
  const int t = threadIdx.x, first = blockIdx.x * n;
  float total = 0.0f;
  for (int col = t; col < n; col += 128) total += float(x[first + col]);
  const float mean = sum_over_block(total) / n;
  float squares = 0.0f;
  for (int col = t; col < n; col += 128) {
    const float centred = float(x[first + col]) - mean;
    squares += centred * centred;
  }
  const float rstd = rsqrtf(sum_over_block(squares) / n + 1e-5f);
  for (int col = t; col < n; col += 128) y[first + col] = (float(x[first + col]) - mean) * rstd * float(w[col]);
}
