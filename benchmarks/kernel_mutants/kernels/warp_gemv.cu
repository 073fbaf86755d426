#include <cuda_bf16.h>

extern "C" __global__ void warp_gemv(const __nv_bfloat16* a, const __nv_bfloat16* x, int m, int n, int stride_am,
                                     int stride_an, __nv_bfloat16* y) {
  const int lane = threadIdx.x, row = blockIdx.x * 4 + threadIdx.y;
  if (row >= m) return;
  float total = 0.0f;
  for (int col = lane; col < n; col += 32) total += float(a[row * stride_am + col * stride_an]) * float(x[col]);
  for (int gap = 16; gap > 0; gap /= 2) total += __shfl_down_sync(0xffffffff, total, gap);
  if (lane == 0) y[row] = total;
}
