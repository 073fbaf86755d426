// Dot products through mma.sync: d[i] = a[i] . b[i] + c[i] for each row i, as hardware captures are recorded.
//
// A warp takes 16 rows. They are the rows of A, and in two turns the columns of B, so the results lie on diagonals.
// Counted in 32-bit words, the fragments of A and B are the same for all the formats.

#include <cuda_fp16.h>

#include <cstdint>

struct Operands {
  uint32_t a[4];
  uint32_t b[2];
};

__device__ uint32_t& word_of(__half& first) { return reinterpret_cast<uint32_t&>(first); }

// A row has kWords words. `multiply_add` is one instruction.
template <int kWords, typename Sum, typename Instruction>
__device__ void dot_rows(const uint32_t* a, const uint32_t* b, const Sum* c, int rows, Sum* d,
                         Instruction multiply_add) {
  const int g = threadIdx.x / 4;
  const int t = threadIdx.x % 4;
  const auto row_at = [&](int half) { return min(16 * blockIdx.x + 8 * half + g, rows - 1); };
  Operands x = {};
  for (int r = 0; r < kWords / 2; ++r) x.a[r] = a[row_at(r % 2) * kWords + 4 * (r / 2) + t];
#pragma unroll 1
  for (int half = 0; half < 2; ++half) {
    for (int r = 0; r < kWords / 4; ++r) x.b[r] = b[row_at(half) * kWords + 4 * r + t];
    alignas(4) Sum sums[] = {c[row_at(0)], c[row_at(0)], c[row_at(1)], c[row_at(1)]};
    multiply_add(x, sums);
    const int row = 16 * blockIdx.x + 8 * half + g;
    if (t == g / 2 && row < rows) d[row] = half == 0 ? (g % 2 ? sums[1] : sums[0]) : (g % 2 ? sums[3] : sums[2]);
  }
}

#define OPERANDS "r"(x.a[0]), "r"(x.a[1]), "r"(x.a[2]), "r"(x.a[3]), "r"(x.b[0]), "r"(x.b[1])
#define F32_OPERANDS_4 "{%4, %5}, {%8}"
#define F32_OPERANDS_8 "{%4, %5, %6, %7}, {%8, %9}"
#define F16_OPERANDS_4 "{%2, %3}, {%6}"
#define F16_OPERANDS_8 "{%2, %3, %4, %5}, {%6, %7}"

#define INTO_F32(FORMAT, K, WORDS)                                                                               \
  extern "C" __global__ void FORMAT##_k##K##_f32(const uint32_t* a, const uint32_t* b, const float* c, int rows, \
                                                 float* d) {                                                     \
    dot_rows<WORDS>(a, b, c, rows, d, [](const Operands& x, float (&s)[4]) {                                     \
      asm volatile("mma.sync.aligned.m16n8k" #K ".row.col.f32." #FORMAT "." #FORMAT                              \
                   ".f32 {%0, %1, %2, %3}, " F32_OPERANDS_##WORDS ", {%0, %1, %2, %3};"                          \
                   : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])                                              \
                   : OPERANDS);                                                                                  \
    });                                                                                                          \
  }

#define INTO_F16(FORMAT, K, WORDS)                                                                                \
  extern "C" __global__ void FORMAT##_k##K##_f16(const uint32_t* a, const uint32_t* b, const __half* c, int rows, \
                                                 __half* d) {                                                     \
    dot_rows<WORDS>(a, b, c, rows, d, [](const Operands& x, __half(&s)[4]) {                                      \
      asm volatile("mma.sync.aligned.m16n8k" #K ".row.col.f16." #FORMAT "." #FORMAT                               \
                   ".f16 {%0, %1}, " F16_OPERANDS_##WORDS ", {%0, %1};"                                           \
                   : "+r"(word_of(s[0])), "+r"(word_of(s[2]))                                                     \
                   : OPERANDS);                                                                                   \
    });                                                                                                           \
  }

INTO_F32(tf32, 4, 4)
INTO_F32(tf32, 8, 8)
INTO_F32(bf16, 8, 4)
INTO_F32(bf16, 16, 8)
INTO_F32(f16, 8, 4)
INTO_F32(f16, 16, 8)
INTO_F32(e4m3, 32, 8)
INTO_F32(e5m2, 32, 8)
INTO_F16(f16, 8, 4)
INTO_F16(f16, 16, 8)
INTO_F16(e4m3, 32, 8)
INTO_F16(e5m2, 32, 8)
