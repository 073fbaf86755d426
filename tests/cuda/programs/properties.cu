// Prints what the device says of itself.

#include <cstdio>

int main() {
  cudaDeviceProp p;
  cudaGetDeviceProperties(&p, 0);
  int shared = 0;
  cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  std::printf("%d.%d %d %d %d %d\n", p.major, p.minor, p.multiProcessorCount, shared, p.maxThreadsPerMultiProcessor,
              p.clusterLaunch);
  return size_t(shared) != p.sharedMemPerBlockOptin || p.warpSize != 32 || p.maxThreadsDim[2] != 64 ||
         !p.cooperativeLaunch;
}
