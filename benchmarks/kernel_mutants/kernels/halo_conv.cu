extern "C" __global__ void halo_conv(const float* x, const float* w, int n, int stride_xn, float* y) {
  __shared__ float window[132];
  const int t = threadIdx.x, first = blockIdx.x * 128;
  for (int i = t; i < 132; i += 128) {
    const int col = first + i - 2;
    window[i] = col >= 0 && col < n ? x[col * stride_xn] : 0.0f;
  }
  __syncthreads();
  float total = 0.0f;
  for (int tap = 0; tap < 5; ++tap) total += window[t + tap] * w[tap];
  if (first + t < n) y[first + t] = total;
}
