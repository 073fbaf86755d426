extern "C" __global__ void tree_sum(const float* x, int n, int stride_xm, int stride_xn, float* y) {
  __shared__ float partial[128];
  const int t = threadIdx.x;
  float total = 0.0f;
  for (int col = t; col < n; col += 128) total += x[blockIdx.x * stride_xm + col * stride_xn];
  partial[t] = total;
  __syncthreads();
  for (int half = 64; half > 0; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t == 0) y[blockIdx.x] = partial[0];
}
