// Floating-point arithmetic. For formats narrower than f64, a product is exact in f64; and a quotient or a root there
// is too far from every value and every tie of the format for its second rounding to matter.

#include <array>
#include <bit>
#include <cmath>

#include "ptx/instructions/floats.h"
#include "ptx/link/instruction_table.h"
#include "ptx/simd/binary_power.h"

namespace ulpscope::ptx {
namespace {

struct FloatSources {
  double a, b, c;
};

using FloatOperation = double (*)(const Instruction&, FloatSources);

uint64_t on_each_float(const Instruction& in, const Lane& x, FloatOperation operation) {
  const Type& type = in.type();
  const bool flushes = in.has(Flag::ftz);
  uint64_t result = 0;
  for (int shift = 0; shift < type.bits; shift += type.element_bits()) {
    const auto source = [&](uint64_t code) { return float_source(code >> shift, type.format, flushes); };
    result |= float_result(operation(in, {source(x.a), source(x.b), source(x.c)}), type.format, in, flushes) << shift;
  }
  return result;
}

template <FloatOperation kOperation>
uint64_t on_floats(const Instruction& in, Lane& x) {
  return on_each_float(in, x, kOperation);
}

bool is_double(const Instruction& in) { return in.type().format == Format::f64; }

template <typename Operation>
double directed(const Instruction& in, FloatSources x, Operation operation) {
  return in_direction(is_double(in) ? in.rounding : Direction::nearest_even, x.a, x.b, x.c, operation);
}

double float_add(const Instruction& in, FloatSources x) { return float_sum(x.a, x.b, in.type().format, in.rounding); }
double float_subtract(const Instruction& in, FloatSources x) {
  return float_add(in, {x.a, std::isnan(x.b) ? x.b : -x.b});
}
double float_multiply(const Instruction& in, FloatSources x) {
  return directed(in, x, [](double a, double b, double) { return a * b; });
}
double float_fuse(const Instruction& in, FloatSources x) {
  if (!is_double(in)) return float_add(in, {x.a * x.b, x.c});
  return directed(in, x, [](double a, double b, double c) { return std::fma(a, b, c); });
}
double float_divide(const Instruction& in, FloatSources x) {
  return directed(in, x, [](double a, double b, double) { return a / b; });
}
double float_reciprocal(const Instruction& in, FloatSources x) { return float_divide(in, {1, x.a}); }
double float_root(const Instruction& in, FloatSources x) {
  return directed(in, x, [](double a, double, double) { return std::sqrt(a); });
}
double float_negate(const Instruction& /*in*/, FloatSources x) { return -x.a; }
double float_magnitude(const Instruction& /*in*/, FloatSources x) { return std::abs(x.a); }

template <bool kGreater>
double extreme_source(const Instruction& in, FloatSources x) {
  const double of_two = float_extreme(in, kGreater, x.a, x.b);
  return in.sources.size() > 2 ? float_extreme(in, kGreater, of_two, x.c) : of_two;
}

// The approximate instructions give the true value here, rounded to nearest.

double approximate_quotient(const Instruction& /*in*/, FloatSources x) {
  // It multiplies by the reciprocal, which is flushed to zero.
  return std::abs(x.b) > 0x1p126 ? x.a * std::copysign(0.0, x.b) : x.a / x.b;
}
double reciprocal_root(const Instruction& /*in*/, FloatSources x) { return 1 / std::sqrt(x.a); }
double sine(const Instruction& /*in*/, FloatSources x) { return std::sin(x.a); }
double cosine(const Instruction& /*in*/, FloatSources x) { return std::cos(x.a); }
double binary_logarithm(const Instruction& /*in*/, FloatSources x) { return std::log2(x.a); }
double binary_power(const Instruction& /*in*/, FloatSources x) { return power_of_two(x.a); }
double hyperbolic_tangent(const Instruction& /*in*/, FloatSources x) { return std::tanh(x.a); }

// These f64 instructions take and give only the upper 32 bits.
template <FloatOperation kOperation>
uint64_t on_upper_word(const Instruction& in, Lane& x) {
  const uint64_t result = on_each_float(in, {x.a & ~ones(32)}, kOperation);
  const double value = float_source(result, Format::f64, true);
  return (std::isnan(value) ? ones(63) : std::bit_cast<uint64_t>(value)) & ~ones(32);
}

uint64_t copy_sign(const Instruction& in, Lane& x) {
  const uint64_t magnitude = ones(in.type().bits - 1);
  return (x.a & ~magnitude) | (x.b & magnitude);
}

constexpr auto kFloatRows = std::to_array<Row>({
    {"add ROUND? ftz? sat? f32", "t = t t", on_floats<float_add>},
    {"add ROUND? ftz? f32x2", "t = t t", on_floats<float_add>},
    {"add ROUND? f64", "t = t t", on_floats<float_add>},
    {"add rn? ftz? sat? HALF", "t = t t", on_floats<float_add>},
    {"add rn? BRAIN", "t = t t", on_floats<float_add>},
    {"sub ROUND? ftz? sat? f32", "t = t t", on_floats<float_subtract>},
    {"sub ROUND? ftz? f32x2", "t = t t", on_floats<float_subtract>},
    {"sub ROUND? f64", "t = t t", on_floats<float_subtract>},
    {"sub rn? ftz? sat? HALF", "t = t t", on_floats<float_subtract>},
    {"sub rn? BRAIN", "t = t t", on_floats<float_subtract>},
    {"mul ROUND? ftz? sat? f32", "t = t t", on_floats<float_multiply>},
    {"mul ROUND? ftz? f32x2", "t = t t", on_floats<float_multiply>},
    {"mul ROUND? f64", "t = t t", on_floats<float_multiply>},
    {"mul rn? ftz? sat? HALF", "t = t t", on_floats<float_multiply>},
    {"mul rn? BRAIN", "t = t t", on_floats<float_multiply>},
    {"fma|mad ROUND ftz? sat? f32", "t = t t t", on_floats<float_fuse>},
    {"fma ROUND ftz? f32x2", "t = t t t", on_floats<float_fuse>},
    {"fma|mad ROUND f64", "t = t t t", on_floats<float_fuse>},
    {"fma rn ftz? sat|relu? HALF", "t = t t t", on_floats<float_fuse>},
    {"fma rn relu? BRAIN", "t = t t t", on_floats<float_fuse>},
    {"div ROUND|full ftz? f32", "t = t t", on_floats<float_divide>},
    {"div ROUND f64", "t = t t", on_floats<float_divide>},
    {"div approx ftz? f32", "t = t t", on_floats<approximate_quotient>},
    {"rcp ROUND|approx ftz? f32", "t = t", on_floats<float_reciprocal>},
    {"rcp ROUND f64", "t = t", on_floats<float_reciprocal>},
    {"rcp approx ftz f64", "t = t", on_upper_word<float_reciprocal>},
    {"sqrt ROUND|approx ftz? f32", "t = t", on_floats<float_root>},
    {"sqrt ROUND f64", "t = t", on_floats<float_root>},
    {"rsqrt approx ftz? f32", "t = t", on_floats<reciprocal_root>},
    {"rsqrt approx f64", "t = t", on_floats<reciprocal_root>},
    {"rsqrt approx ftz f64", "t = t", on_upper_word<reciprocal_root>},
    {"neg ftz? f32|HALF", "t = t", on_floats<float_negate>},
    {"neg f64|BRAIN", "t = t", on_floats<float_negate>},
    {"abs ftz? f32|HALF", "t = t", on_floats<float_magnitude>},
    {"abs f64|BRAIN", "t = t", on_floats<float_magnitude>},
    {"min ftz? NaN? f32", "t = t t t?", on_floats<extreme_source<false>>},
    {"min ftz? NaN? abs f32", "t = t t t", on_floats<extreme_source<false>>},
    {"min ftz? NaN? HALF", "t = t t", on_floats<extreme_source<false>>},
    {"min ftz? NaN? xorsign abs f32|HALF", "t = t t", on_floats<extreme_source<false>>},
    {"min NaN? BRAIN", "t = t t", on_floats<extreme_source<false>>},
    {"min NaN? xorsign abs BRAIN", "t = t t", on_floats<extreme_source<false>>},
    {"min f64", "t = t t", on_floats<extreme_source<false>>},
    {"max ftz? NaN? f32", "t = t t t?", on_floats<extreme_source<true>>},
    {"max ftz? NaN? abs f32", "t = t t t", on_floats<extreme_source<true>>},
    {"max ftz? NaN? HALF", "t = t t", on_floats<extreme_source<true>>},
    {"max ftz? NaN? xorsign abs f32|HALF", "t = t t", on_floats<extreme_source<true>>},
    {"max NaN? BRAIN", "t = t t", on_floats<extreme_source<true>>},
    {"max NaN? xorsign abs BRAIN", "t = t t", on_floats<extreme_source<true>>},
    {"max f64", "t = t t", on_floats<extreme_source<true>>},
    {"copysign f32|f64", "t = t t", copy_sign},
    {"sin approx ftz? f32", "t = t", on_floats<sine>},
    {"cos approx ftz? f32", "t = t", on_floats<cosine>},
    {"lg2 approx ftz? f32", "t = t", on_floats<binary_logarithm>},
    {"ex2 approx f32|HALF", "t = t", on_floats<binary_power>},
    {"ex2 approx ftz f32|BRAIN", "t = t", on_floats<binary_power>},
    {"tanh approx f32|HALF|BRAIN", "t = t", on_floats<hyperbolic_tangent>},
});

}  // namespace

std::span<const Row> float_rows() { return kFloatRows; }

}  // namespace ulpscope::ptx
