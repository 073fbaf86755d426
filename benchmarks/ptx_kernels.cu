// The kernels that ptx.py times.

#include <cuda_fp16.h>

#include <cstdint>

extern "C" __global__ void chains(const float* x, int steps, float factor, float* y) {
  constexpr int kChains = 8;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  float sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = i;
  for (int step = 0; step < steps; ++step) {
    for (float& sum : sums) sum = fmaf(sum, factor, x[thread]);
  }
  float total = 0;
  for (const float sum : sums) total += sum;
  y[thread] = total;
}

__device__ void load_matrices(uint32_t (&r)[4], const half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row))));
}

#define EIGHT(i)                                                                                                \
  "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), "+f"(sums[i + 4]), "+f"(sums[i + 5]), \
      "+f"(sums[i + 6]), "+f"(sums[i + 7])

// D = A B, given the transpose of B. Two warpgroups take 128 x 128 results, from swizzled tiles in shared memory.
extern "C" __global__ void wgmma_gemm(const half* a, const half* b_transposed, int size, float* d) {
  constexpr int kSide = 128;
  constexpr int kDepth = 64;
  __shared__ alignas(1024) uint4 tiles[2][kSide][8];
  const half* const sources[] = {a + blockIdx.y * kSide * size, b_transposed + blockIdx.x * kSide * size};
  const auto descriptor = [](const uint4* start) {
    return (__cvta_generic_to_shared(start) & 0x3FFFF) >> 4 | uint64_t{64} << 32 | uint64_t{1} << 62;
  };
  float sums[64] = {};
  for (int start = 0; start < size; start += kDepth) {
    for (int side = 0; side < 2; ++side) {
      for (int row = threadIdx.x / 8; row < kSide; row += 32) {
        tiles[side][row][(threadIdx.x ^ row) % 8] =
            reinterpret_cast<const uint4*>(sources[side] + row * size + start)[threadIdx.x % 8];
      }
    }
    asm volatile("fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;" ::: "memory");
    for (int k = 0; k < 8; k += 2) {
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, "
          "%13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, "
          "%34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, "
          "%55, %56, %57, %58, %59, %60, %61, %62, %63}, %64, %65, 1, 1, 1, 0, 0;"
          : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), EIGHT(32), EIGHT(40), EIGHT(48), EIGHT(56)
          : "l"(descriptor(&tiles[0][threadIdx.x / 128 * 64][k])), "l"(descriptor(&tiles[1][0][k])));
    }
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; bar.sync 0;" ::: "memory");
  }
  const int row = blockIdx.y * kSide + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  float* const corner = d + row * size + blockIdx.x * kSide + threadIdx.x % 4 * 2;
  for (int i = 0; i < 64; ++i) corner[i / 2 % 2 * 8 * size + i / 4 * 8 + i % 2] = sums[i];
}

// D = A B, given the transpose of B. Four warps take 64 x 64 results, from tiles in shared memory.
extern "C" __global__ void mma_gemm(const half* a, const half* b_transposed, int size, float* d) {
  constexpr int kSide = 64;
  constexpr int kDepth = 32;
  __shared__ alignas(16) half tiles[2][kSide][kDepth + 8];
  const int lane = threadIdx.x % 32;
  const int top = threadIdx.x / 64 * 32;
  const int left = threadIdx.x / 32 % 2 * 32;
  const half* const sources[] = {a + blockIdx.y * kSide * size, b_transposed + blockIdx.x * kSide * size};
  float sums[2][4][4] = {};
  for (int start = 0; start < size; start += kDepth) {
    for (int side = 0; side < 2; ++side) {
      for (int row = threadIdx.x / 4; row < kSide; row += 32) {
        const int k = threadIdx.x % 4 * 8;
        reinterpret_cast<uint4&>(tiles[side][row][k]) =
            reinterpret_cast<const uint4&>(sources[side][row * size + start + k]);
      }
    }
    __syncthreads();
    for (int k = 0; k < kDepth; k += 16) {
      uint32_t rows[2][4];
      uint32_t columns[2][4];
      for (int i = 0; i < 2; ++i) {
        load_matrices(rows[i], &tiles[0][top + 16 * i + lane % 16][k + lane / 16 * 8]);
        load_matrices(columns[i], &tiles[1][left + 16 * i + lane / 16 * 8 + lane % 8][k + lane / 8 % 2 * 8]);
      }
      for (int i = 0; i < 2; ++i) {
        for (int j = 0; j < 4; ++j) {
          asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
              "{%0, %1, %2, %3};"
              : "+f"(sums[i][j][0]), "+f"(sums[i][j][1]), "+f"(sums[i][j][2]), "+f"(sums[i][j][3])
              : "r"(rows[i][0]), "r"(rows[i][1]), "r"(rows[i][2]), "r"(rows[i][3]), "r"(columns[j / 2][j % 2 * 2]),
                "r"(columns[j / 2][j % 2 * 2 + 1]));
        }
      }
    }
    __syncthreads();
  }
  float* const corner = d + (blockIdx.y * kSide + top + lane / 4) * size + blockIdx.x * kSide + left + lane % 4 * 2;
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 4; ++j) {
      for (int e = 0; e < 4; ++e) corner[(16 * i + e / 2 * 8) * size + 8 * j + e % 2] = sums[i][j][e];
    }
  }
}

// The textbook GEMM, which reads shared memory twice for each multiply-add.
extern "C" __global__ void shared_gemm(const float* a, const float* b, int size, float* d) {
  constexpr int kSide = 16;
  __shared__ float rows[kSide][kSide];
  __shared__ float columns[kSide][kSide];
  const int row = blockIdx.y * kSide + threadIdx.y;
  const int column = blockIdx.x * kSide + threadIdx.x;
  float sum = 0;
  for (int start = 0; start < size; start += kSide) {
    rows[threadIdx.y][threadIdx.x] = a[row * size + start + threadIdx.x];
    columns[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * size + column];
    __syncthreads();
    for (int k = 0; k < kSide; ++k) sum += rows[threadIdx.y][k] * columns[k][threadIdx.x];
    __syncthreads();
  }
  d[row * size + column] = sum;
}

// A warp takes a row.
extern "C" __global__ void softmax(const float* x, int columns, float* y) {
  const int first = (blockIdx.x * blockDim.y + threadIdx.y) * columns;
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < columns; i += 32) largest = fmaxf(largest, x[first + i]);
  for (int step = 16; step > 0; step /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, step));
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += 32) sum += y[first + i] = expf(x[first + i] - largest);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
  for (int i = threadIdx.x; i < columns; i += 32) y[first + i] /= sum;
}

extern "C" __global__ void add(const float* a, const float* b, int count, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = a[i] + b[i];
}
