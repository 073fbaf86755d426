// A whole CUDA program, for `ulpscope exec`. It adds up each row of a matrix.

#include <cstdio>
#include <vector>

constexpr int kThreads = 128;

__global__ void row_sums(const float* x, int columns, float* sums) {
  __shared__ float partial[kThreads];
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += kThreads) sum += x[blockIdx.x * columns + i];
  partial[threadIdx.x] = sum;
  for (int half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

int main() {
  constexpr int kRows = 4, kColumns = 1000;
  std::vector<float> values(kRows * kColumns, 0.5F);
  float *x, *sums;
  cudaMalloc(&x, values.size() * sizeof(float));
  cudaMalloc(&sums, kRows * sizeof(float));
  cudaMemcpy(x, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
  row_sums<<<kRows, kThreads>>>(x, kColumns, sums);
  cudaMemcpy(values.data(), sums, kRows * sizeof(float), cudaMemcpyDeviceToHost);
  std::printf("the last sum is %g\n", values[kRows - 1]);
}
