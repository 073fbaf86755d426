// Features of C++ that make nvcc emit unusual PTX. The host compiler builds the same functions, and is the oracle.

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define DEVICE __device__
#define CONSTANT __constant__
#define OUTLINED __device__ __noinline__
#else
#define DEVICE
#define CONSTANT const
#define OUTLINED
#endif

OUTLINED uint32_t fibonacci(uint32_t n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

OUTLINED uint32_t down_odd(uint32_t n);
OUTLINED uint32_t down_even(uint32_t n) {
  uint32_t kept[3] = {n, 2 * n, 3 * n};
  return n == 0 ? 1 : down_odd(n - 1) * 3 + kept[n % 3];
}
OUTLINED uint32_t down_odd(uint32_t n) { return n == 0 ? 2 : down_even(n - 1) ^ n; }

struct Shape {
  DEVICE virtual uint32_t area() const = 0;
};
struct Square : Shape {
  uint32_t side;
  DEVICE explicit Square(uint32_t x) : side(x) {}
  DEVICE uint32_t area() const override { return side * side; }
};
struct Strip : Shape {
  uint16_t length;
  DEVICE explicit Strip(uint32_t x) : length(x) {}
  DEVICE uint32_t area() const override { return 3 * length; }
};
OUTLINED uint32_t area_of(const Shape& shape) { return shape.area(); }

DEVICE uint32_t twice(uint32_t x) { return 2 * x; }
DEVICE uint32_t rotated(uint32_t x) { return x << 7 | x >> 25; }
DEVICE uint32_t (*functions[])(uint32_t) = {twice, rotated, twice};

struct Padded {
  int8_t small;
  double real;
  int16_t parts[3];
  bool flag;
};
OUTLINED Padded changed(Padded in, bool negates, int8_t step) {
  in.small = negates ? -in.small : in.small + step;
  in.real *= 0.5;
  in.parts[in.flag ? 0 : 2] -= step;
  return in;
}

struct Fields {
  uint32_t low : 3;
  int32_t middle : 7;
  uint32_t high : 13;
};
OUTLINED int32_t sum_of(Fields fields) { return fields.low + fields.middle + fields.high; }

struct __attribute__((packed)) Tight {
  uint8_t tag;
  const char* text;
};
DEVICE Tight tight[] = {{1, "one"}, {2, "three"}};
CONSTANT int16_t kTable[2][3] = {{-1, 2, -3}, {400, -500, 600}};

DEVICE uint32_t by_cases(uint32_t x) {
  switch (x % 12) {
    case 0: return x / 7;
    case 1: x += 5;  // Falls through.
    case 2: return x % 1000;
    case 3: return static_cast<int32_t>(x) / -13;
    case 4: return fibonacci(x % 5);
    case 5: return static_cast<int8_t>(x) * static_cast<int16_t>(x >> 8);
    case 6: return ~x >> (x % 32);
    case 7: return kTable[x / 12 % 2][x / 24 % 3];
    case 9: return static_cast<uint64_t>(x) * x % (x | 1) + 1;
    default: return 0;
  }
}

DEVICE uint32_t tangled(uint32_t x) {
  uint32_t steps = 0;
  x = x % 50 + 1;
  if (x % 3 == 0) goto middle;
  while (x != 1) {
    x = x % 2 == 0 ? x / 2 : 3 * x + 1;
  middle:
    if (++steps > 40) break;
    if (x % 5 == 0) continue;
    for (uint32_t i = 0; i < x % 4; ++i) steps += i;
  }
  return steps;
}

DEVICE uint32_t median(uint32_t x) {
  uint8_t bytes[9];
  for (uint8_t& byte : bytes) byte = (x = x * 1664525 + 1013904223) >> 24;
  for (int i = 1; i < 9; ++i) {
    for (int j = i; j > 0 && bytes[j - 1] > bytes[j]; --j) {
      const uint8_t moved = bytes[j];
      bytes[j] = bytes[j - 1];
      bytes[j - 1] = moved;
    }
  }
  uint32_t middle;
  memcpy(&middle, bytes + 3, sizeof middle);
  return middle;
}

constexpr int kResults = 12;

DEVICE void evaluate(uint32_t x, uint32_t* y) {
  y[0] = fibonacci(x % 9);
  y[1] = down_even(x % 14);
  y[2] = x % 2 == 0 ? area_of(Square(x)) : area_of(Strip(x));
  y[3] = functions[x % 3](x);
  Padded padded;
  padded.small = x % 100;
  padded.real = x;
  padded.flag = x % 4 == 0;
  for (int i = 0; i < 3; ++i) padded.parts[i] = x >> i;
  padded = changed(padded, x % 5 == 0, -3);
  y[4] = padded.small + static_cast<uint32_t>(padded.real) + padded.parts[0] * padded.parts[2];
  Fields fields;
  fields.low = x;
  fields.middle = x >> 3;
  fields.high = x >> 10;
  y[5] = sum_of(fields);
  y[6] = tight[x % 2].tag + tight[x % 2].text[x % 3];
  y[7] = by_cases(x);
  y[8] = tangled(x);
  y[9] = median(x);
  const unsigned __int128 huge = static_cast<unsigned __int128>(x * 0x9E3779B97F4A7C15ULL) * (x + 0x123456789ABULL);
  y[10] = static_cast<uint32_t>(huge / (x | 3) >> 40);
  y[11] = static_cast<int64_t>(floor(sqrt(static_cast<double>(x)) * -1000)) % 97 + lrintf(x % 1000 / 8.0F);
}

#ifdef __CUDACC__
extern "C" __global__ void language(const uint32_t* x, uint32_t* y) {
#else
extern "C" void language(const uint32_t* x, uint32_t* y, int i) {
#endif
#ifdef __CUDACC__
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
#endif
  evaluate(x[i], y + kResults * i);
}
