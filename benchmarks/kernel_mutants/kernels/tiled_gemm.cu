#include <cuda_fp16.h>

extern "C" __global__ void tiled_gemm(const __half* a, const __half* b, int m, int n, int k, __half* c) {
  __shared__ __half a_tile[16][16], b_tile[16][16];
  const int tx = threadIdx.x, ty = threadIdx.y;
  const int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
  float total = 0.0f;
  for (int start = 0; start < k; start += 16) {
    a_tile[ty][tx] = row < m && start + tx < k ? a[row * k + start + tx] : __half(0.0f);
    b_tile[ty][tx] = start + ty < k && col < n ? b[(start + ty) * n + col] : __half(0.0f);
    __syncthreads();
    for (int i = 0; i < 16; ++i) total += float(a_tile[ty][i]) * float(b_tile[i][tx]);
    __syncthreads();
  }
  if (row < m && col < n) c[row * n + col] = total;
}
