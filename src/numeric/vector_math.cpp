// vector_math_plain.cpp takes the same steps a value at a time, and is the easier one to read.

#include "numeric/vector_math.h"

#include <limits>

#include "numeric/math_constants.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/vector_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "numeric/fused_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;
using namespace math;

using Doubles = hn::ScalableTag<double>;
using V = hn::Vec<Doubles>;

HWY_INLINE V all(double value) { return hn::Set(Doubles(), value); }

template <size_t kTerms>
HWY_INLINE V polynomial(const std::array<double, kTerms>& terms, V x) {
  V odd = all(terms[0]);
  V even = all(terms[1]);
#pragma GCC unroll 16
  for (size_t i = 2; i < kTerms; i += 2) {
    odd = fused(odd, x * x, all(terms[i]));
    even = fused(even, x * x, all(terms[i + 1]));
  }
  return fused(odd, x, even);
}

// Adding this leaves the nearest integer in the low bits of the sum.
constexpr double kIntegerShift = 0x1.8p52;

HWY_INLINE V nearest_integer(V x) { return x + all(kIntegerShift) - all(kIntegerShift); }

// `n` must be a whole number in the range of normal exponents.
HWY_INLINE V power_of_two(V n) {
  const hn::RebindToUnsigned<Doubles> bits;
  return hn::BitCast(Doubles(), hn::ShiftLeft<52>(hn::BitCast(bits, n + all(kIntegerShift + 1023))));
}

// exp(x) = 2^exponent (1 + the result).
HWY_INLINE V split_exponential(V x, V& exponent) {
  exponent = nearest_integer(x * all(std::numbers::log2e));
  const V r = fused(exponent, all(-kLn2Low), fused(exponent, all(-kLn2High), x));
  return fused(r * r, polynomial(kExpRemainder, r), r);
}

HWY_INLINE V exp_of(V x) {
  // Masked attention scores are kept out of the arithmetic, because an underflow is slow on some CPUs.
  const auto vanishes = x < all(kExpLowest);
  V exponent;
  const V fraction = split_exponential(hn::IfThenZeroElse(vanishes, hn::Min(x, all(kExpHighest))), exponent);
  // The scaling takes two steps, so that a subnormal or an overflow comes out of one ordinary rounding.
  const V half = nearest_integer(exponent * all(0.5));
  return hn::IfThenZeroElse(vanishes, (all(1) + fraction) * power_of_two(half) * power_of_two(exponent - half));
}

HWY_INLINE V tanh_of(V x) {
  V exponent;
  const V fraction = split_exponential(all(2) * hn::Min(hn::Abs(x), all(kTanhLimit)), exponent);
  const V scale = power_of_two(exponent);
  const V growth = fused(scale, fraction, scale - all(1));
  return hn::CopySign(growth / (growth + all(2)), x);
}

HWY_INLINE V sigmoid_of(V x) {
  const V decay = exp_of(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < all(0), decay, all(1)) / (all(1) + decay);
}

HWY_INLINE V erf_near_zero(V x) { return fused(x, polynomial(kErfNearZero, x * x), x); }

HWY_INLINE V scaled_erfc(V gain, V z, V a, V b) {
  const V inverse = all(1) / (z + all(kErfcPivot));
  const V factor = polynomial(kErfcTail, (z - all(kErfcPivot)) * inverse) * inverse * gain;
  const V square = a * b;
  return fused(fused(hn::Neg(a), b, square), factor, factor) * exp_of(hn::Neg(square));
}

HWY_INLINE V erf_of(V x) {
  const V z = hn::Min(hn::Abs(x), all(kErfcLimit));
  return hn::IfThenElse(z < all(1), erf_near_zero(x), hn::CopySign(all(1) - scaled_erfc(all(1), z, z, z), x));
}

HWY_INLINE V gelu_of(V x) {
  const V size = hn::Min(hn::Abs(x), all(kErfcLimit / kSqrtHalf));
  const V z = size * all(kSqrtHalf);
  const V middle = x * all(0.5) * (all(1) + erf_near_zero(x * all(kSqrtHalf)));
  const V tail = scaled_erfc(size * all(0.5), z, size * all(0.5), size);
  return hn::IfThenElse(z < all(1), middle, hn::IfThenElse(x < all(0), hn::Neg(tail), x - tail));
}

HWY_INLINE V sqrt_of(V x) { return hn::Sqrt(x); }

template <V (*kFunction)(V)>
size_t map_with(const double* values, size_t count, double* results) {
  const Doubles d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const V x = hn::LoadU(d, values + i);
    hn::StoreU(hn::IfThenElse(hn::IsNaN(x), x, kFunction(x)), d, results + i);
  }
  return i;
}

template <Binary kOperation, typename Vector>
HWY_INLINE Vector operate(Vector a, Vector b) {
  if constexpr (kOperation == Binary::add) return a + b;
  if constexpr (kOperation == Binary::subtract) return a - b;
  if constexpr (kOperation == Binary::multiply) return a * b;
  if constexpr (kOperation == Binary::divide) return a / b;
  return hn::IfThenElse(hn::Or(kOperation == Binary::maximum ? a > b : a < b, hn::IsNaN(a)), a, b);
}

template <Binary kOperation, typename T>
void combine_with(Stream<T> a, Stream<T> b, T* results, size_t count) {
  const hn::ScalableTag<T> d;
  const auto first_a = hn::Set(d, a[0]);
  const auto first_b = hn::Set(d, b[0]);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto left = a.repeats ? first_a : hn::LoadU(d, a.values + i);
    const auto right = b.repeats ? first_b : hn::LoadU(d, b.values + i);
    hn::StoreU(operate<kOperation>(left, right), d, results + i);
  }
  for (; i < count; ++i) results[i] = plain_arithmetic(kOperation, a[i], b[i]);
}

template <typename T>
void combine_as(Binary operation, Stream<T> a, Stream<T> b, T* results, size_t count) {
  using enum Binary;
  switch (operation) {
    case add: return combine_with<add>(a, b, results, count);
    case subtract: return combine_with<subtract>(a, b, results, count);
    case multiply: return combine_with<multiply>(a, b, results, count);
    case divide: return combine_with<divide>(a, b, results, count);
    case maximum: return combine_with<maximum>(a, b, results, count);
    case minimum: return combine_with<minimum>(a, b, results, count);
  }
}

}  // namespace

// Does whole vectors only, and returns how many values that was.
size_t map_vectors(Unary function, const double* values, size_t count, double* results) {
  // Without a native FMA, `fused` is a scalar loop, so every value is left to the plain twin.
  if constexpr (HWY_NATIVE_FMA != 0) {
    switch (function) {
      case Unary::exp: return map_with<exp_of>(values, count, results);
      case Unary::tanh: return map_with<tanh_of>(values, count, results);
      case Unary::sigmoid: return map_with<sigmoid_of>(values, count, results);
      case Unary::erf: return map_with<erf_of>(values, count, results);
      case Unary::gelu: return map_with<gelu_of>(values, count, results);
      case Unary::sqrt: return map_with<sqrt_of>(values, count, results);
    }
  }
  return 0;
}

void combine_f64(Binary operation, Stream<double> a, Stream<double> b, double* results, size_t count) {
  combine_as(operation, a, b, results, count);
}

void combine_f32(Binary operation, Stream<float> a, Stream<float> b, float* results, size_t count) {
  combine_as(operation, a, b, results, count);
}

void narrow_all(const double* values, size_t count, float* results) {
  const Doubles d;
  const hn::Rebind<float, Doubles> floats;
  size_t i = 0;
  // Highway's portable form saturates where it should overflow.
  for (; HWY_NATIVE_FMA != 0 && i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    hn::StoreU(hn::DemoteTo(floats, hn::LoadU(d, values + i)), floats, results + i);
  }
  for (; i < count; ++i) results[i] = static_cast<float>(values[i]);
}

double largest_of(const double* values, size_t count) {
  const Doubles d;
  double best = -std::numeric_limits<double>::infinity();
  V lanes = all(best);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const V x = hn::LoadU(d, values + i);
    lanes = hn::Max(lanes, hn::IfThenElse(hn::IsNaN(x), all(best), x));
  }
  // Highway's portable MaxOfLanes starts from the lowest finite number.
  if (!hn::AllTrue(d, lanes == all(best))) best = hn::GetLane(hn::MaxOfLanes(d, lanes));
  for (; i < count; ++i) best = values[i] > best ? values[i] : best;
  return best + 0.0;
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(map_vectors);
HWY_EXPORT(combine_f64);
HWY_EXPORT(combine_f32);
HWY_EXPORT(narrow_all);
HWY_EXPORT(largest_of);

void map_function(Unary function, std::span<const double> values, double* results) {
  size_t i = HWY_DYNAMIC_DISPATCH(map_vectors)(function, values.data(), values.size(), results);
  for (; i < values.size(); ++i) results[i] = plain_function(function, values[i]);
}

void combine(Binary operation, Stream<double> a, Stream<double> b, std::span<double> results) {
  if (!results.empty()) HWY_DYNAMIC_DISPATCH(combine_f64)(operation, a, b, results.data(), results.size());
}

void combine(Binary operation, Stream<float> a, Stream<float> b, std::span<float> results) {
  if (!results.empty()) HWY_DYNAMIC_DISPATCH(combine_f32)(operation, a, b, results.data(), results.size());
}

void narrow(std::span<const double> values, float* results) {
  HWY_DYNAMIC_DISPATCH(narrow_all)(values.data(), values.size(), results);
}

double largest(std::span<const double> values) {
  return HWY_DYNAMIC_DISPATCH(largest_of)(values.data(), values.size());
}

}  // namespace ulpscope
#endif
