// The first argument names a scene. Each calls the runtime as a kernel project would, and checks what it gets.

#include <cooperative_groups.h>
#include <cublas_v2.h>
#include <ulpscope/dump.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#define EXPECT(condition) ((condition) ? 0 : (std::printf("line %d: not %s\n", __LINE__, #condition), std::exit(9), 0))

namespace cg = cooperative_groups;

__constant__ int factors[2] = {1, 1};
__device__ int total = 5;
__managed__ int flag = 7;

__global__ void scale(int* x, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i] *= factors[i % 2];
}

__global__ void add_up(const int* x) {
  atomicAdd(&total, x[threadIdx.x]);
  if (threadIdx.x == 0) std::printf("flag %d\n", flag++);
}

__global__ void rotate_blocks(int* x) {
  const int next = x[(blockIdx.x + 1) % gridDim.x];
  cg::this_grid().sync();
  if (threadIdx.x == 0) x[blockIdx.x] = next;
}

__global__ void swap_in_cluster(int* x) {
  __shared__ int own;
  const cg::cluster_group cluster = cg::this_cluster();
  own = x[blockIdx.x];
  cluster.sync();
  x[blockIdx.x] = *cluster.map_shared_rank(&own, cluster.num_blocks() - 1 - cluster.block_rank());
  cluster.sync();
}

__global__ void fill_shared(int* x, int words) {
  extern __shared__ int tile[];
  tile[words - 1] = 3;
  *x = tile[words - 1];
}

__global__ void spin(volatile int* x) {
  while (*x == 0) std::printf("still here, with %d\n", *x);
}

template <typename T>
T* upload(const std::vector<T>& values) {
  T* x = nullptr;
  cudaMalloc(&x, values.size() * sizeof(T));
  cudaMemcpy(x, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return x;
}

template <typename T>
std::vector<T> download(const T* x, size_t count) {
  std::vector<T> values(count);
  EXPECT(cudaMemcpy(values.data(), x, count * sizeof(T), cudaMemcpyDefault) == cudaSuccess);
  return values;
}

using Ints = std::vector<int>;

void memory() {
  const int two_and_three[] = {2, 3};
  cudaMemcpyToSymbol(factors, two_and_three, sizeof(two_and_three));
  int *managed, *pinned, *pitched;
  size_t pitch = 0;
  cudaMallocManaged(&managed, 16);
  cudaMallocHost(&pinned, 16);
  cudaMallocPitch(&pitched, &pitch, 8, 2);
  std::iota(managed, managed + 4, 1);
  cudaStream_t stream;
  cudaEvent_t start, end;
  cudaStreamCreate(&stream);
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  cudaEventRecord(start, stream);
  scale<<<1, 32, 0, stream>>>(managed, 4);
  cudaMemcpy2DAsync(pitched, pitch, managed, 8, 8, 2, cudaMemcpyDefault, stream);
  cudaMemcpy2DAsync(pinned, 8, pitched, pitch, 8, 2, cudaMemcpyDeviceToHost, stream);
  scale<<<1, 32, 0, stream>>>(pinned + 1, 3);
  cudaEventRecord(end, stream);
  cudaStreamSynchronize(stream);
  float milliseconds = 0;
  cudaEventElapsedTime(&milliseconds, start, end);
  EXPECT(milliseconds > 0);
  EXPECT(Ints(pinned, pinned + 4) == (Ints{2, 12, 18, 24}));
  add_up<<<1, 4>>>(managed);
  add_up<<<1, 4>>>(managed);
  int sum = 0;
  cudaMemcpyFromSymbol(&sum, total, sizeof(sum));
  EXPECT(sum == 5 + 2 * 26 && flag == 9);
  int* place = nullptr;
  cudaGetSymbolAddress(reinterpret_cast<void**>(&place), total);
  cudaMemset(place, 0, sizeof(int));
  EXPECT(download(place, 1)[0] == 0);
  EXPECT(cudaFree(managed) == cudaSuccess && cudaFreeHost(pinned) == cudaSuccess && cudaGetLastError() == cudaSuccess);
}

void launches() {
  int* x = upload(Ints{0, 1, 2, 3, 4, 5, 6, 7});
  void* arguments[] = {&x};
  cudaLaunchCooperativeKernel(reinterpret_cast<void*>(rotate_blocks), 8, 64, arguments);
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {4, 1, 1};
  const cudaLaunchConfig_t configuration = {8, 1, 0, nullptr, &attribute, 1};
  cudaLaunchKernelEx(&configuration, swap_in_cluster, x);
  EXPECT(download(x, 8) == (Ints{4, 3, 2, 1, 0, 7, 6, 5}));
  EXPECT(cudaFuncSetAttribute(fill_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000) == cudaSuccess);
  fill_shared<<<1, 1, 100000>>>(x, 25000);
  EXPECT(download(x, 1)[0] == 3);
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, swap_in_cluster);
  EXPECT(attributes.sharedSizeBytes == 4 && attributes.ptxVersion == 90 && attributes.maxThreadsPerBlock == 1024);
}

void errors() {
  int* x = upload(Ints{1});
  scale<<<1, 2048>>>(x, 1);
  EXPECT(cudaPeekAtLastError() == cudaErrorInvalidConfiguration);
  std::puts(cudaGetErrorName(cudaGetLastError()));
  EXPECT(cudaGetLastError() == cudaSuccess);
  fill_shared<<<1, 1, 50000>>>(x, 1);
  EXPECT(cudaGetLastError() == cudaErrorInvalidValue);
  int host[2];
  EXPECT(cudaMemcpy(host, x, sizeof(host), cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(host, x, sizeof(int), cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  EXPECT(cudaSetDevice(1) == cudaErrorInvalidDevice);
  EXPECT(cudaFree(x) == cudaSuccess && cudaFree(x) == cudaErrorInvalidValue);
  std::exit(42);
}

// A is [3, 2] and B is [3, 2], both row by row, with a third column of A that is padding.
void blas() {
  using Floats = std::vector<float>;
  const float* a = upload(Floats{1, 2, -1, 3, 4, -1, 5, 6, -1});
  const float* b = upload(Floats{1, 0, 10, 1, 100, 2});
  float* c = upload(Floats{1, 1, 1, 1});
  const float one = 1, two = 2, zero = 0;
  cublasHandle_t handle;
  cublasCreate(&handle);
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, 2, 2, 3, &one, b, 2, a, 3, &two, c, 2);
  EXPECT(download(c, 4) == (Floats{533, 15, 644, 18}));
  cublasSgemv(handle, CUBLAS_OP_T, 2, 3, &one, a, 3, b, 2, &zero, c, 1);
  EXPECT(download(c, 3) == (Floats{21, 43, 65}));
  const half* h = upload(std::vector<half>{1.0F, 2.0F, 3.0F, 4.0F});
  cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 2, &one, h, CUDA_R_16F, 2, h, CUDA_R_16F, 2, &zero, c,
               CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  EXPECT(download(c, 4) == (Floats{5, 11, 11, 25}));
}

int* unwritten() {
  int* x = nullptr;
  cudaMalloc(&x, 16);
  return x;
}

int main(int /*argc*/, char** argv) {
  const std::map<std::string, void (*)()> scenes = {
      {"memory", memory},
      {"launches", launches},
      {"errors", errors},
      {"blas", blas},
      {"overrun", [] { scale<<<1, 32>>>(upload(Ints{1, 2}), 3); }},
      {"spin", [] { spin<<<1, 32>>>(upload(Ints{0})); }},
      {"plain_grid_sync", [] { rotate_blocks<<<2, 1>>>(upload(Ints{1, 2})); }},
      {"graph", [] { cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal); }},
      {"host_pointer",
       [] {
         int x = 0;
         scale<<<1, 1>>>(&x, 1);
       }},
      {"freed",
       [] {
         int* x = upload(Ints{1});
         cudaFree(x);
         upload(Ints{1});
         scale<<<1, 1>>>(x, 1);
       }},
      {"unwritten",
       [] {
         int* x = unwritten();
         scale<<<1, 4>>>(x, 4);
         std::puts("launched");
         download(x, 4);
       }},
      {"dump",
       [] {
         const int64_t shape[] = {3};
         ulpscope_dump("x", ULPSCOPE_I32, upload(Ints{4, 5, 6}), 1, shape);
       }},
  };
  scenes.at(argv[1])();
}
