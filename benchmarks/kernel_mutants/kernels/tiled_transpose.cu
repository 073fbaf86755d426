extern "C" __global__ void tiled_transpose(const float* x, int m, int n, int stride_xm, int stride_xn, float* y) {
  __shared__ float tile[32][33];
  const int tx = threadIdx.x, top = blockIdx.y * 32, left = blockIdx.x * 32;
  for (int i = threadIdx.y; i < 32; i += 8) {
    if (top + i < m && left + tx < n) tile[i][tx] = x[(top + i) * stride_xm + (left + tx) * stride_xn];
  }
  __syncthreads();
  for (int i = threadIdx.y; i < 32; i += 8) {
    if (left + i < n && top + tx < m) y[(left + i) * m + top + tx] = tile[tx][i];
  }
}
