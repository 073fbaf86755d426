// Blackwell's conversions and packed arithmetic in a kernel, against the software forms that the same headers give a
// host.

#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>

constexpr int kResults = 16;

__host__ __device__ uint32_t bits_of(const void* value) {
  uint32_t bits;
  memcpy(&bits, value, sizeof(bits));
  return bits;
}

__host__ __device__ void convert(float2 x, uint32_t code, uint32_t* results) {
  *results++ = __nv_cvt_float2_to_fp4x2(x, __NV_E2M1, cudaRoundNearest);
  for (const auto kind : {__NV_E2M3, __NV_E3M2}) {
    *results++ = __nv_cvt_float2_to_fp6x2(x, kind, cudaRoundNearest);
    const __half2_raw wide = __nv_cvt_fp6x2_to_halfraw2(code & 0x3F3F, kind);
    *results++ = bits_of(&wide);
  }
  const __half2_raw wide = __nv_cvt_fp4x2_to_halfraw2(code, __NV_E2M1);
  *results++ = bits_of(&wide);
  for (const auto saturation : {__NV_NOSAT, __NV_SATFINITE}) {
    for (const auto mode : {cudaRoundZero, cudaRoundPosInf}) {
      *results++ = __nv_cvt_float2_to_e8m0x2(x, saturation, mode);
      *results++ = __nv_cvt_bfloat162raw_to_e8m0x2({uint16_t(bits_of(&x.x) >> 16), uint16_t(code)}, saturation, mode);
    }
  }
  const __nv_bfloat162_raw scales = __nv_cvt_e8m0x2_to_bf162raw(code);
  *results++ = bits_of(&scales);
#ifdef __CUDA_ARCH__
  const float2 fused = __ffma2_rn(x, x, __fadd2_rn(x, __fmul2_rn(x, {3, 5})));
#else
  const float2 fused = {std::fma(x.x, x.x, x.x + x.x * 3), std::fma(x.y, x.y, x.y + x.y * 5)};
#endif
  *results = fused.x != fused.x || fused.y != fused.y ? 0 : bits_of(&fused.x) * 3 + bits_of(&fused.y);
}

// Every sign, exponent and top fraction of an f32, with low bits that make ties and their neighbours.
__host__ __device__ float2 operands(uint32_t i) {
  const uint32_t codes[] = {i << 19, (~i << 19) + i % 3 - 1};
  float2 x;
  memcpy(&x, codes, sizeof(x));
  return x;
}

__global__ void convert_all(uint32_t* results) {
  const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  convert(operands(i), i * 9, results + i * kResults);
}

int main() {
  constexpr uint32_t kCount = 1 << 13;
  uint32_t* results = nullptr;
  cudaMallocManaged(&results, kCount * kResults * sizeof(uint32_t));
  convert_all<<<kCount / 256, 256>>>(results);
  cudaDeviceSynchronize();
  int wrong = 0;
  for (uint32_t i = 0; i < kCount; ++i) {
    uint32_t expected[kResults];
    convert(operands(i), i * 9, expected);
    for (int j = 0; j < kResults; ++j) {
      const uint32_t found = results[i * kResults + j];
      if (found != expected[j] && ++wrong < 10)
        std::printf("result %d of %#x is %#x, not %#x\n", j, i, found, expected[j]);
    }
  }
  return wrong != 0;
}
