#pragma once

// The elementwise arithmetic that a network spends its time on, with SIMD. Each loop gives the bits of its plain twin
// on every target, and runs on the calling thread. Results may be written over an operand of the same length.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ulpscope {

// The number beside each function bounds its error for every argument, in f64 ulps of the exact result. A NaN is passed
// on unchanged.
enum class Unary : uint8_t {
  exp,      // 1.1
  tanh,     // 3
  sigmoid,  // 3
  erf,      // 1.5
  gelu,     // 16, in the tail too, where x (1 + erf(x / sqrt 2)) / 2 has no correct digit
  sqrt,     // 0.5
};

void map_function(Unary function, std::span<const double> values, double* results);
double plain_function(Unary function, double value);

// The maximum or minimum is NaN if either operand is.
enum class Binary : uint8_t { add, subtract, multiply, divide, maximum, minimum };

// An operand that is either an array of consecutive values, or one value that is repeated.
template <typename T>
struct Stream {
  const T* values = nullptr;
  bool repeats = false;

  T operator[](size_t index) const { return values[repeats ? 0 : index]; }
};

void combine(Binary operation, Stream<double> a, Stream<double> b, std::span<double> results);
void combine(Binary operation, Stream<float> a, Stream<float> b, std::span<float> results);

template <typename T>
T plain_arithmetic(Binary operation, T a, T b) {
  switch (operation) {
    case Binary::add: return a + b;
    case Binary::subtract: return a - b;
    case Binary::multiply: return a * b;
    case Binary::divide: return a / b;
    case Binary::maximum: return a > b || std::isnan(a) ? a : b;
    case Binary::minimum: return a < b || std::isnan(a) ? a : b;
  }
  __builtin_unreachable();
}

// Rounds to f32 as static_cast does: to nearest, by the CPU's own instruction.
void narrow(std::span<const double> values, float* results);

// Returns the largest value that is not NaN, or minus infinity if there is none. Either zero is returned as +0.
double largest(std::span<const double> values);

}  // namespace ulpscope
