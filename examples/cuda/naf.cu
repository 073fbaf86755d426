// The layers of NAF's 3 x 3 guide encoder (docs/naf-guide.md). Its convolutions of 128 channels run on tensor cores,
// with f16 operands and f32 sums; the three small kernels at the end prepare their operands.

#include <cuda_fp16.h>

#include <cstdint>

constexpr int kChannels = 128;
constexpr int kTaps = 9;
constexpr int kThreads = 128;
// A block computes kSide x kSide pixels of kOutputs channels, from a patch that is one pixel wider all round.
constexpr int kSide = 8;
constexpr int kOutputs = 32;
constexpr int kPatchSide = kSide + 2;

// All the channels of one pixel, or of one output's weights at one tap. The padding puts the eight rows of a matrix
// that ldmatrix reads into different banks.
struct alignas(16) Row {
  __half channels[kChannels];
  __half padding[8];
};
// Of 16 bytes, which is the most that one cp.async takes.
constexpr int kPieces = kChannels / 8;

// Index -1 reads 1. What lies beyond one reflection is read only for pixels that are not stored.
__device__ int reflect(int v, int size) { return max(min(abs(v), 2 * size - 2 - abs(v)), 0); }

__device__ uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void start_copy(Row& to, const __half* from, int piece) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(&to.channels[8 * piece])),
               "l"(__cvta_generic_to_global(from + 8 * piece)));
}

// For this thread's own copies. The others' need a barrier as well.
__device__ void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Four matrices of 8 x 8. Lane 8 m + i points to row i of matrix m.
__device__ uint4 load_matrices(const __half* row) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
               : "r"(shared_address(row))
               : "memory");
  return m;
}

// d += a b, for 16 x 16 and 16 x 8 values.
__device__ void mma(uint4 a, uint32_t b0, uint32_t b1, float (&d)[4]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// x is [height, width, 128], weights are [9, 128 outputs, 128 inputs], and y is [128, height, width].
// The grid is (width + 7) / 8 by (height + 7) / 8 by 4.
//
// Each tap is one product of 64 pixels by 32 outputs, and a warp takes two lines of the pixels. While one tap's weights
// are multiplied, the next one's arrive in the other buffer.
extern "C" __global__ void __launch_bounds__(kThreads)
    convolve(const __half* x, const __half* weights, const float* bias, int height, int width, float* y) {
  __shared__ Row patch[kPatchSide][kPatchSide];
  __shared__ Row filters[2][kOutputs];
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int left = kSide * blockIdx.x;
  const int top = kSide * blockIdx.y;
  const int first_output = kOutputs * blockIdx.z;

  const int piece = threadIdx.x % kPieces;
  const auto fetch_filters = [&](int tap) {
#pragma unroll 1
    for (int i = threadIdx.x / kPieces; i < kOutputs; i += kThreads / kPieces) {
      start_copy(filters[tap % 2][i], weights + (tap * kChannels + first_output + i) * kChannels, piece);
    }
  };
#pragma unroll 1
  for (int i = threadIdx.x / kPieces; i < kPatchSide * kPatchSide; i += kThreads / kPieces) {
    const int pixel = reflect(top + i / kPatchSide - 1, height) * width + reflect(left + i % kPatchSide - 1, width);
    start_copy(patch[i / kPatchSide][i % kPatchSide], x + pixel * kChannels, piece);
  }
  fetch_filters(0);

  float sums[kOutputs / 8][4] = {};
#pragma unroll 1
  for (int tap = 0; tap < kTaps; ++tap) {
    wait_for_copies();
    __syncthreads();  // This tap's weights are there, and no warp still reads the last one's.
    if (tap + 1 < kTaps) fetch_filters(tap + 1);

    // The matrices of A are two lines of pixels, then their next 8 channels. Those of B are 16 channels of 8 outputs,
    // then of the next 8 outputs.
    const Row& pixel = patch[2 * warp + lane / 8 % 2 + tap / 3][lane % 8 + tap % 3];
#pragma unroll 2
    for (int k = 0; k < kChannels; k += 16) {
      const uint4 a = load_matrices(&pixel.channels[k + 8 * (lane / 16)]);
      for (int n = 0; n < kOutputs / 16; ++n) {
        const Row& filter = filters[tap % 2][16 * n + 8 * (lane / 16) + lane % 8];
        const uint4 b = load_matrices(&filter.channels[k + 8 * (lane / 8 % 2)]);
        mma(a, b.x, b.y, sums[2 * n]);
        mma(a, b.z, b.w, sums[2 * n + 1]);
      }
    }
  }

  // Lane 4 g + t has pixel g of both lines, and the outputs 2 t and 2 t + 1 of each eight.
  const int column = left + lane / 4;
  for (int line = 0; line < 2; ++line) {
    const int row = top + 2 * warp + line;
    if (row >= height || column >= width) continue;
    for (int n = 0; n < kOutputs / 8; ++n) {
      for (int e = 0; e < 2; ++e) {
        const int output = first_output + 8 * n + 2 * (lane % 4) + e;
        y[(output * height + row) * width + column] = sums[n][2 * line + e] + bias[output];
      }
    }
  }
}

// From PyTorch's [outputs, inputs, 3, 3] to [9, outputs, inputs]. A block takes one output, and a thread one input.
extern "C" __global__ void order_by_tap(const __half* weights, __half* by_tap) {
  const int i = blockIdx.x * kChannels + threadIdx.x;
  for (int tap = 0; tap < kTaps; ++tap) by_tap[tap * kChannels * kChannels + i] = weights[i * kTaps + tap];
}

// The first convolution, which has too few inputs for a tensor core. A block takes one output.
extern "C" __global__ void convolve_image(const float* image, const float* weights, const float* bias, int height,
                                          int width, float* y) {
  const int pixels = height * width;
  for (int pixel = threadIdx.x; pixel < pixels; pixel += blockDim.x) {
    float sum = bias[blockIdx.x];
    for (int tap = 0; tap < kTaps; ++tap) {
      const int from =
          reflect(pixel / width + tap / 3 - 1, height) * width + reflect(pixel % width + tap % 3 - 1, width);
#pragma unroll 1
      for (int c = 0; c < 3; ++c) sum += image[c * pixels + from] * weights[(blockIdx.x * 3 + c) * kTaps + tap];
    }
    y[blockIdx.x * pixels + pixel] = sum;
  }
}

// Every thread gets the sum.
__device__ float block_sum(float x) {
  __shared__ float of_warp[kThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2) x += __shfl_xor_sync(0xFFFFFFFF, x, distance);
  __syncthreads();  // The last call's readers are done.
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
  __syncthreads();
  return (of_warp[0] + of_warp[1]) + (of_warp[2] + of_warp[3]);
}

// A group norm and a SiLU, from [128, pixels] to the [pixels, 128] that `convolve` takes. A block takes one group.
extern "C" __global__ void __launch_bounds__(kThreads)
    norm_silu(const float* x, const float* gain, const float* bias, int pixels, __half* y) {
  constexpr int kGroupChannels = 16;
  const int count = kGroupChannels * pixels;
  const float* group = x + blockIdx.x * count;

  float sum = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kThreads) sum += group[i];
  const float mean = block_sum(sum) / count;
  float squares = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kThreads) squares += (group[i] - mean) * (group[i] - mean);
  const float scale = rsqrtf(block_sum(squares) / count + 1e-5F);

#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kThreads) {
    const int channel = blockIdx.x * kGroupChannels + i / pixels;
    const float normalised = (group[i] - mean) * scale * gain[channel] + bias[channel];
    y[i % pixels * kChannels + channel] = normalised / (1 + expf(-normalised));
  }
}
