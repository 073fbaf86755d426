extern "C" __global__ void block_softmax(const float* x, int n, float* y) {
  __shared__ float partial[64];
  const int t = threadIdx.x, first = blockIdx.x * n;
  float row_max = -INFINITY;
  for (int col = t; col < n; col += 64) row_max = fmaxf(row_max, x[first + col]);
  partial[t] = row_max;
  __syncthreads();
  for (int half = 32; half > 0; half /= 2) {
    if (t < half) partial[t] = fmaxf(partial[t], partial[t + half]);
    __syncthreads();
  }
  row_max = partial[0];
  __syncthreads();
  float total = 0.0f;
  for (int col = t; col < n; col += 64) total += expf(x[first + col] - row_max);
  partial[t] = total;
  __syncthreads();
  for (int half = 32; half > 0; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  const float scale = 1.0f / partial[0];
  for (int col = t; col < n; col += 64) y[first + col] = expf(x[first + col] - row_max) * scale;
}
