// BitNet's W2A8 product: ternary weights, packed four to a byte, times one row of int8 activations.
//
// The layout `bitnet-w2a8` cuts the matrix into tiles of 16 rows and 32 columns. A tile is 32 words, each with 16
// weights of one row, so a warp reads it in one transaction. A block takes 16 rows, and its warps share the tiles.

#include <cuda_bf16.h>

#include <cstdint>

constexpr int kWarps = 4;
constexpr int kTileRows = 16;
constexpr int kTileColumns = 32;

// The sum of 16 products. Byte b of `word` has the codes of weights b, 4 + b, 8 + b and 12 + b, from its low end.
__device__ int dot16(uint32_t word, int4 activations) {
  const int quads[] = {activations.x, activations.y, activations.z, activations.w};
  int sum = 0;
  for (int i = 0; i < 4; ++i) {
    const uint32_t codes = (word >> 2 * i) & 0x03030303;
    const int weights = __vsub4(codes, 0x02020202);
    sum = __dp4a(weights, quads[i], sum);
  }
  return sum;
}

__device__ int group_of(int row, const int* group_rows) {
  int group = 0;
  while (row >= group_rows[group]) row -= group_rows[group++];
  return group;
}

// One block for each 16 rows. `columns` is a multiple of 32. The first group_rows[0] rows have weight_scales[0], and
// so on.
extern "C" __global__ void __launch_bounds__(32 * kWarps)
    w2a8_gemv(const uint32_t* packed, const int4* activations, const __nv_bfloat16* activation_scale,
              const __nv_bfloat16* weight_scales, const int* group_rows, int columns, int* acc, __nv_bfloat16* out) {
  __shared__ int partial_sums[kWarps][kTileRows];
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  // A tile holds its four quarters of 8 rows and 16 columns in reading order.
  const int tile_row = 8 * (lane / 16) + lane % 8;
  const int tile_half = lane / 8 % 2;

  const int tiles = columns / kTileColumns;
  int sum = 0;
#pragma unroll 1
  for (int tile = warp; tile < tiles; tile += kWarps) {
    sum += dot16(packed[(blockIdx.x * tiles + tile) * 32 + lane], activations[2 * tile + tile_half]);
  }
  sum += __shfl_xor_sync(0xFFFFFFFF, sum, 8);
  if (tile_half == 0) partial_sums[warp][tile_row] = sum;
  __syncthreads();
  if (threadIdx.x >= kTileRows) return;

  int total = 0;
  for (int i = 0; i < kWarps; ++i) total += partial_sums[i][threadIdx.x];
  const int row = blockIdx.x * kTileRows + threadIdx.x;
  acc[row] = total;
  // A division and then a product. These intrinsics keep their roundings under --use_fast_math too.
  const float unscaled = __fdiv_rn(total, *activation_scale);
  out[row] = __float2bfloat16_rn(__fmul_rn(unscaled, weight_scales[group_of(row, group_rows)]));
}
