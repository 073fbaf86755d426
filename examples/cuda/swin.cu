// The FP8 Swin layer `enc1` of docs/swin-fp8.md: 64 channels, two heads, and a patch merge into 96 channels.
//
// A block takes 8 x 8 tokens, and each of its four warps one window of 16. From the load to the store, a window stays
// in its warp's registers, in the layout of the tensor core's sums. Only the patch merge goes through shared memory.
//
// Every rounding is part of the definition. So the arithmetic is spelled with the _rn intrinsics, since ptxas is free
// to fuse a plain __hmul2 with a plain __hadd2, and the reciprocals are not the approximate ones.

#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>

constexpr int kChannels = 64;
constexpr int kHeads = 2;
constexpr int kMergedChannels = 96;
// The channels that one MMA sums over. It is also the width of a head, of a chunk of the MLP and of a tensor's plane.
constexpr int kRun = 32;
constexpr int kRuns = kChannels / kRun;

// ---- Fragments. Lane 4 g + t has parts of the rows g and g + 8.

// 16 x 32 values of f16, as the sums of four MMAs: at[j][r] is row g + 8 r, columns 8 j + 2 t and the next.
// The columns are in pair order, which puts the channels 16 h + 4 t to 16 h + 4 t + 3 in at[h] and at[h + 2].
struct Sums {
  __half2 at[4][2];
};

// 16 x 32 codes of e4m3, as the operand A: at[h][r] is row g + 8 r, channels 16 h + 4 t to 16 h + 4 t + 3.
struct Codes {
  uint32_t at[2][2];
};

// 32 x 16 codes of e4m3, as the operands B of two MMAs.
struct WeightTile {
  uint4 of_lane[32];
};

// 32 values of f16 in pair order.
struct Vector {
  __half2 at[4][4];
};

// ---- The weight buffer.

struct Head {
  WeightTile wq[kRuns][2];
  WeightTile wv[kRuns][2];
  __half2 relative_bias[32][2][2];
  WeightTile wo[kRuns][2];
};

struct Chunk {
  WeightTile w1[2][kRuns];
  Vector b1;
  WeightTile w2[kRuns][2];
};

struct Weights {
  Vector g1[kRuns];
  Head heads[kHeads];
  Vector bo[kRuns];
  Vector g2[kRuns];
  Chunk first_chunk;
  Vector b2[kRuns];
  Chunk later_chunks[4 * kRuns - 1];
  WeightTile wm[kMergedChannels / 16][4 * kRuns];
  Vector bm[kMergedChannels / kRun];
};
static_assert(sizeof(Weights) == 71872);

// ---- Arithmetic.

__device__ int lane() { return threadIdx.x % 32; }
__device__ uint32_t bits(__half2 x) { return reinterpret_cast<const uint32_t&>(x); }
__device__ __half2 from_bits(uint32_t x) { return reinterpret_cast<const __half2&>(x); }
__device__ __half2 both(float x) { return __float2half2_rn(x); }
__device__ __half2 add(__half2 a, __half2 b) { return __hadd2_rn(a, b); }
__device__ __half2 mul(__half2 a, __half2 b) { return __hmul2_rn(a, b); }
__device__ __half2 clamp(__half2 x, float limit) { return __hmin2(__hmax2(x, both(-limit)), both(limit)); }

// The sum of a row's eight values in four lanes: neighbouring lanes first, and the two halves last.
__device__ __half2 row_sum(__half2 x) {
  x = add(x, __shfl_xor_sync(0xFFFFFFFF, x, 1));
  x = add(x, __shfl_xor_sync(0xFFFFFFFF, x, 2));
  return add(x, __lowhigh2highlow(x));
}

// About exp(0.353 s) / 8. The fraction of a cubic between 1 and 2 is shifted into the exponent, in both halves at once.
__device__ __half2 exponential(__half2 s) {
  const __half2 t = clamp(mul(s, both(0.017181396484375F)), 0.55615234375F);
  const __half2 p = __hfma2(t, __hfma2(__hneg2(t), t, both(0.92724609375F)), both(1.375F));
  return from_bits((bits(p) << 5) + 0x7FF88000);
}

__device__ __half2 gelu(__half2 z) {
  const __half2 y = clamp(z, 2);
  const __half2 slope = __hsub2_rn(both(0.412109375F), mul(both(0.0810546875F), __habs2(y)));
  return mul(z, add(both(0.5F), mul(y, slope)));
}

// The Sums whose at[j][r] is value_at(j, r).
template <typename Function>
__device__ Sums sums_of(Function value_at) {
  Sums sums;
  for (int j = 0; j < 4; ++j) {
    for (int r = 0; r < 2; ++r) sums.at[j][r] = value_at(j, r);
  }
  return sums;
}

__device__ Sums zeros() {
  return sums_of([](int, int) { return both(0); });
}

__device__ Sums in_each_row(const Vector& vector) {
  return sums_of([&](int j, int) { return vector.at[j][lane() % 4]; });
}

__device__ Sums add(const Sums& a, const Sums& b) {
  return sums_of([&](int j, int r) { return add(a.at[j][r], b.at[j][r]); });
}

__device__ Codes quantise(const Sums& x) {
  const auto two_codes = [](__half2 pair) { return __nv_cvt_halfraw2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3); };
  Codes codes;
  for (int h = 0; h < 2; ++h) {
    for (int r = 0; r < 2; ++r) codes.at[h][r] = two_codes(x.at[h][r]) | uint32_t{two_codes(x.at[h + 2][r])} << 16;
  }
  return codes;
}

__device__ Sums widen(const Codes& codes) {
  return sums_of(
      [&](int j, int r) { return __half2(__nv_cvt_fp8x2_to_halfraw2(codes.at[j % 2][r] >> 16 * (j / 2), __NV_E4M3)); });
}

// ---- Tensor cores.

// d += a b, for 16 x 32 and 32 x 8 codes of e4m3.
__device__ void mma_e4m3(const Codes& a, uint32_t b0, uint32_t b1, __half2 (&d)[2]) {
  asm("mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e4m3.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
      : "+r"(reinterpret_cast<uint32_t&>(d[0])), "+r"(reinterpret_cast<uint32_t&>(d[1]))
      : "r"(a.at[0][0]), "r"(a.at[0][1]), "r"(a.at[1][0]), "r"(a.at[1][1]), "r"(b0), "r"(b1));
}

// d += a b, for 16 x 16 and 16 x 8 values of f16.
__device__ void mma_f16(const __half2 (&a)[2][2], uint32_t b0, uint32_t b1, __half2 (&d)[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
      : "+r"(reinterpret_cast<uint32_t&>(d[0])), "+r"(reinterpret_cast<uint32_t&>(d[1]))
      : "r"(bits(a[0][0])), "r"(bits(a[0][1])), "r"(bits(a[1][0])), "r"(bits(a[1][1])), "r"(b0), "r"(b1));
}

// Turns 8 x 8 sums into an operand B.
__device__ uint32_t transposed(__half2 x) {
  uint32_t result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(bits(x)));
  return result;
}

// sums += a [left, right]
__device__ void multiply_add(const Codes& a, const WeightTile& left, const WeightTile& right, Sums& sums) {
  const uint4 b[] = {left.of_lane[lane()], right.of_lane[lane()]};
  for (int i = 0; i < 2; ++i) {
    mma_e4m3(a, b[i].x, b[i].y, sums.at[2 * i]);
    mma_e4m3(a, b[i].z, b[i].w, sums.at[2 * i + 1]);
  }
}

// ---- The layer.

__device__ void normalise(const Sums (&x)[kRuns], const Vector (&gain)[kRuns], Codes (&result)[kRuns]) {
  __half2 scale[2];
  for (int r = 0; r < 2; ++r) {
    const auto square = [&](int run, int j) { return mul(x[run].at[j][r], x[run].at[j][r]); };
    const auto word = [&](int run, int h) { return add(square(run, h), square(run, h + 2)); };
    const __half2 sum = row_sum(add(add(word(0, 0), word(1, 0)), add(word(0, 1), word(1, 1))));
    scale[r] = both(__frcp_rn(__fsqrt_rn(__low2float(add(sum, both(0x1p-13F))))));
  }
  for (int run = 0; run < kRuns; ++run) {
    const Sums g = in_each_row(gain[run]);
    result[run] = quantise(sums_of([&](int j, int r) { return mul(x[run].at[j][r], mul(scale[r], g.at[j][r])); }));
  }
}

__device__ Codes attend(const Codes (&h1)[kRuns], const Head& head) {
  Sums queries = zeros();
  Sums values = zeros();
  for (int run = 0; run < kRuns; ++run) multiply_add(h1[run], head.wq[run][0], head.wq[run][1], queries);
  for (int run = 0; run < kRuns; ++run) multiply_add(h1[run], head.wv[run][0], head.wv[run][1], values);

  // The queries are also the keys, and eight rows of an operand A are the eight columns of an operand B.
  const Codes q = quantise(queries);
  __half2 p[2][2];
  for (int j = 0; j < 2; ++j) {
    for (int r = 0; r < 2; ++r) p[j][r] = head.relative_bias[lane()][j][r];
    mma_e4m3(q, q.at[0][j], q.at[1][j], p[j]);
  }
  for (int r = 0; r < 2; ++r) {
    const __half2 w[] = {exponential(p[0][r]), exponential(p[1][r])};
    const __half2 reciprocal = both(__frcp_rn(__low2float(row_sum(add(w[0], w[1])))));
    for (int j = 0; j < 2; ++j) p[j][r] = mul(w[j], reciprocal);
  }

  Sums result = zeros();
  for (int j = 0; j < 4; ++j) mma_f16(p, transposed(values.at[j][0]), transposed(values.at[j][1]), result.at[j]);
  return quantise(result);
}

// Takes x from x0 to x2.
__device__ void transform(Sums (&x)[kRuns], const Weights& w) {
  Codes normalised[kRuns];
  normalise(x, w.g1, normalised);
  for (int run = 0; run < kRuns; ++run) x[run] = add(x[run], in_each_row(w.bo[run]));
#pragma unroll 1
  for (const Head& head : w.heads) {
    const Codes attended = attend(normalised, head);
    for (int run = 0; run < kRuns; ++run) multiply_add(attended, head.wo[run][0], head.wo[run][1], x[run]);
  }

  normalise(x, w.g2, normalised);
  for (int run = 0; run < kRuns; ++run) x[run] = add(x[run], in_each_row(w.b2[run]));
#pragma unroll 1
  for (int i = 0; i < 4 * kRuns; ++i) {
    const Chunk& chunk = i == 0 ? w.first_chunk : w.later_chunks[i - 1];
    Sums z = in_each_row(chunk.b1);
    for (int run = 0; run < kRuns; ++run) multiply_add(normalised[run], chunk.w1[0][run], chunk.w1[1][run], z);
    const Codes hidden = quantise(sums_of([&](int j, int r) { return gelu(z.at[j][r]); }));
    for (int run = 0; run < kRuns; ++run) multiply_add(hidden, chunk.w2[run][0], chunk.w2[run][1], x[run]);
  }
}

// The 4 x 4 pixels from (left, top) of a tensor [planes, height, width, 32], as the rows of a fragment.
struct Window {
  int width, height, left, top;

  __device__ int x() const { return left + lane() / 4 % 4; }
  __device__ int y(int r) const { return top + lane() / 16 + 2 * r; }

  __device__ int word_at(int plane, int y, int x, int h) const {
    return ((plane * height + y) * width + x) * 8 + 4 * h + lane() % 4;
  }

  // Mirrors at the border, without repeating the edge.
  __device__ Codes load(const uint32_t* tensor, int plane) const {
    const auto mirror = [](int v, int size) { return min(abs(v), 2 * size - 2 - abs(v)); };
    Codes codes;
    for (int h = 0; h < 2; ++h) {
      for (int r = 0; r < 2; ++r) codes.at[h][r] = tensor[word_at(plane, mirror(y(r), height), mirror(x(), width), h)];
    }
    return codes;
  }

  __device__ void store(const Codes& codes, uint32_t* tensor, int plane) const {
    for (int r = 0; r < 2; ++r) {
      if (x() < 0 || x() >= width || y(r) < 0 || y(r) >= height) continue;
      for (int h = 0; h < 2; ++h) tensor[word_at(plane, y(r), x(), h)] = codes.at[h][r];
    }
  }
};

// The grid is (width + shift_x + 7) / 8 by (height + shift_y + 7) / 8. All four numbers are even.
extern "C" __global__ void __launch_bounds__(128)
    swin_enc1(const Weights* weights, const uint32_t* input, int width, int height, int shift_x, int shift_y,
              uint32_t* output, uint32_t* merged) {
  // The block's result, as words by y, x, plane, h and t.
  __shared__ uint32_t tokens[8][8][kRuns][2][4];
  const int warp = threadIdx.x / 32;
  const int left = 8 * blockIdx.x - shift_x;
  const int top = 8 * blockIdx.y - shift_y;

  const Window window{width, height, left + 4 * (warp % 2), top + 4 * (warp / 2)};
  Sums x[kRuns];
  for (int run = 0; run < kRuns; ++run) x[run] = widen(window.load(input, run));
  transform(x, *weights);
  for (int run = 0; run < kRuns; ++run) {
    const Codes out = quantise(x[run]);
    window.store(out, output, run);
    for (int h = 0; h < 2; ++h) {
      for (int r = 0; r < 2; ++r) tokens[window.y(r) - top][window.x() - left][run][h][lane() % 4] = out.at[h][r];
    }
  }
  __syncthreads();

  // A row of the patch merge is a cell of 2 x 2 tokens. Three warps compute a plane each.
  if (warp >= kMergedChannels / kRun) return;
  const Window cells{width / 2, height / 2, left / 2, top / 2};
  Sums sums = in_each_row(weights->bm[warp]);
#pragma unroll 1
  for (int step = 0; step < 4 * kRuns; ++step) {
    const int quadrant = step / kRuns;
    Codes a;
    for (int r = 0; r < 2; ++r) {
      const auto& token = tokens[2 * cells.y(r) - top + quadrant / 2][2 * cells.x() - left + quadrant % 2];
      for (int h = 0; h < 2; ++h) a.at[h][r] = token[step % kRuns][h][lane() % 4];
    }
    multiply_add(a, weights->wm[2 * warp][step], weights->wm[2 * warp + 1][step], sums);
  }
  cells.store(quantise(sums_of([&](int j, int r) { return clamp(sums.at[j][r], 6.28125F); })), merged, warp);
}
