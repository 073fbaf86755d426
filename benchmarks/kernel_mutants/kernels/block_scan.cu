extern "C" __global__ void block_scan(const float* x, int n, float* y) {
  __shared__ float sums[64];
  const int t = threadIdx.x, first = blockIdx.x * n;
  float carry = 0.0f;
  for (int start = 0; start < n; start += 64) {
    const int col = start + t;
    sums[t] = col < n ? x[first + col] : 0.0f;
    __syncthreads();
    for (int gap = 1; gap < 64; gap *= 2) {
      const float earlier = t >= gap ? sums[t - gap] : 0.0f;
      __syncthreads();
      sums[t] += earlier;
      __syncthreads();
    }
    if (col < n) y[first + col] = carry + sums[t];
    carry += sums[63];
    __syncthreads();
  }
}
