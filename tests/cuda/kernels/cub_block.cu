// CUB's block-wide reductions and scans, in each of their algorithms. Only the calls are ours.

#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

// A block of five warps fills no raking grid, so CUB takes its guarded paths.
constexpr int kThreads = 160;
constexpr int kItems = 3;
constexpr int kTile = kThreads * kItems;

struct Larger {
  __device__ float operator()(float a, float b) const { return a < b ? b : a; }
};

template <typename T>
__device__ void load(const T* x, T (&items)[kItems]) {
  using Load = cub::BlockLoad<T, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  __shared__ typename Load::TempStorage storage;
  Load(storage).Load(x + blockIdx.x * kTile, items);
  __syncthreads();
}

template <typename T>
__device__ void store(T (&items)[kItems], T* y) {
  using Store = cub::BlockStore<T, kThreads, kItems, cub::BLOCK_STORE_TRANSPOSE>;
  __shared__ typename Store::TempStorage storage;
  Store(storage).Store(y + blockIdx.x * kTile, items);
  __syncthreads();
}

template <cub::BlockReduceAlgorithm kAlgorithm>
__device__ void reduce(const int* integers, const float* floats, int valid, int* sums, int* partial_sums,
                       float* maxima) {
  using IntegerReduce = cub::BlockReduce<int, kThreads, kAlgorithm>;
  using FloatReduce = cub::BlockReduce<float, kThreads, kAlgorithm>;
  __shared__ union {
    typename IntegerReduce::TempStorage integers;
    typename FloatReduce::TempStorage floats;
  } storage;
  int items[kItems];
  float values[kItems];
  load(integers, items);
  load(floats, values);

  const int sum = IntegerReduce(storage.integers).Sum(items);
  __syncthreads();
  const int partial_sum = IntegerReduce(storage.integers).Sum(items[0], valid);
  __syncthreads();
  const float maximum = FloatReduce(storage.floats).Reduce(values, Larger());
  if (threadIdx.x != 0) return;
  sums[blockIdx.x] = sum;
  partial_sums[blockIdx.x] = partial_sum;
  maxima[blockIdx.x] = maximum;
}

template <cub::BlockScanAlgorithm kAlgorithm>
__device__ void scan(const int* integers, const float* floats, long long* prefix_sums, float* running_maxima) {
  using IntegerScan = cub::BlockScan<long long, kThreads, kAlgorithm>;
  using FloatScan = cub::BlockScan<float, kThreads, kAlgorithm>;
  __shared__ union {
    typename IntegerScan::TempStorage integers;
    typename FloatScan::TempStorage floats;
  } storage;
  int items[kItems];
  float values[kItems];
  load(integers, items);
  load(floats, values);

  long long squares[kItems];
  for (int i = 0; i < kItems; ++i) squares[i] = static_cast<long long>(items[i]) * items[i];
  IntegerScan(storage.integers).ExclusiveSum(squares, squares);
  __syncthreads();
  FloatScan(storage.floats).InclusiveScan(values, values, Larger());
  store(squares, prefix_sums);
  store(values, running_maxima);
}

#define REDUCE(NAME, ALGORITHM)                                                                                      \
  extern "C" __global__ void NAME(const int* integers, const float* floats, int valid, int* sums, int* partial_sums, \
                                  float* maxima) {                                                                   \
    reduce<cub::ALGORITHM>(integers, floats, valid, sums, partial_sums, maxima);                                     \
  }

#define SCAN(NAME, ALGORITHM)                                                                       \
  extern "C" __global__ void NAME(const int* integers, const float* floats, long long* prefix_sums, \
                                  float* running_maxima) {                                          \
    scan<cub::ALGORITHM>(integers, floats, prefix_sums, running_maxima);                            \
  }

REDUCE(reduce_raking, BLOCK_REDUCE_RAKING)
REDUCE(reduce_commutative, BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY)
REDUCE(reduce_warps, BLOCK_REDUCE_WARP_REDUCTIONS)
SCAN(scan_raking, BLOCK_SCAN_RAKING)
SCAN(scan_memoize, BLOCK_SCAN_RAKING_MEMOIZE)
SCAN(scan_warps, BLOCK_SCAN_WARP_SCANS)
