// Everything here is exact in f64 unless it says that it rounds: a product has 22 significant bits at most, and a sum
// of cut terms fewer than 53. IEEE 754 arithmetic on infinities and NaNs gives the units' own rule for them.

#include "numeric/mma/block_rules.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "numeric/exact_sum.h"
#include "numeric/mma/model.h"
#include "numeric/rounding.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

using ProductBlock = std::span<const Factors>;

// The exponent of a term that does not count: below that of any product.
constexpr int kNoExponent = -600;

// Returns floor(log2 |x|). Its value for an infinity or a NaN does not matter, since the rule's result is then not
// finite.
int lead(double x) { return x != 0 && std::isfinite(x) ? std::ilogb(x) : kNoExponent; }

// Returns the exponent as the format stores it, so subnormals are not normalised.
int exponent(double x, Format format) { return std::max(lead(x), info(format).min_exponent()); }

// These two cut x to a multiple of 2^grid: chop toward zero, and down toward minus infinity.
double chop(double x, int grid) { return std::ldexp(std::trunc(std::ldexp(x, -grid)), grid); }
double down(double x, int grid) { return std::ldexp(std::floor(std::ldexp(x, -grid)), grid); }

double without_negative_zero(double x) { return x + 0.0; }
bool is_subnormal(double x, Format format) { return x != 0 && std::abs(x) < min_normal(format); }
double flushed(double x, Format format) { return is_subnormal(x, format) ? std::copysign(0.0, x) : x; }
double overflowed(double x) { return std::abs(x) >= 0x1p128 ? x * kInfinity : x; }

struct AlignedTerm {
  double value = 0;
  int exponent = kNoExponent;
};

int scale_exponent(const Mma& mma, const Factors& f) {
  return mma.scales ? exponent(f.scale_a, mma.scales->format) + exponent(f.scale_b, mma.scales->format) : 0;
}

// A product is not normalised: its exponent is the sum of its factors' stored exponents. A zero takes no part in the
// alignment.
AlignedTerm product(const Mma& mma, const Factors& f) {
  const double value = f.a * f.b * f.scale_a * f.scale_b;
  return {value, value == 0 ? kNoExponent : exponent(f.a, mma.a) + exponent(f.b, mma.b) + scale_exponent(mma, f)};
}

int largest_exponent(std::span<const AlignedTerm> terms) {
  return std::ranges::max(terms, {}, &AlignedTerm::exponent).exponent;
}

double chopped_sum(std::span<const AlignedTerm> terms, int grid) {
  double sum = 0;
  for (const AlignedTerm& term : terms) sum += chop(term.value, grid);
  return sum;
}

// NVIDIA

double fuse(const Mma& mma, std::span<const AlignedTerm> terms, double c) {
  const Datapath& path = *mma.path;
  const bool half = mma.result == Format::f16;
  const int top = std::max({half ? path.floor_f16 : path.floor_f32, largest_exponent(terms),
                            c == 0 ? kNoExponent : exponent(c, mma.result)});
  const double sum = chopped_sum(terms, top - path.kept_bits) + chop(c, top - path.kept_bits);
  if (half) return without_negative_zero(round_to(sum, Format::f16));
  const int fraction_bits = std::min(path.kept_bits, info(Format::f32).fraction_bits);
  return without_negative_zero(overflowed(chop(sum, exponent(sum, Format::f32) - fraction_bits)));
}

double aligned_rule(const Mma& mma, ProductBlock block, double c) {
  std::array<AlignedTerm, 32> terms;
  std::ranges::transform(block, terms.begin(), [&](const Factors& f) { return product(mma, f); });
  return fuse(mma, std::span(terms).first(block.size()), c);
}

double widened_rule(const Mma& mma, ProductBlock block, double c) {
  Mma f16_path = mma;
  f16_path.a = f16_path.b = Format::f16;
  double sum = 0;
  for (const size_t pair : {0, 2}) {
    std::array<Factors, 16> half;
    for (size_t i = 0; i < half.size(); ++i) half[i] = block[i / 2 * 4 + pair + i % 2];
    sum = aligned_rule(f16_path, half, sum);
  }
  return round_to(add_to_odd(sum, c), mma.result);
}

double grouped_rule(const Mma& mma, ProductBlock block, double c) {
  std::array<AlignedTerm, kMaxBlock / kFp4Group> groups;
  for (size_t k = 0; k < block.size(); ++k) {
    const double value = product(mma, block[k]).value;
    groups[k / kFp4Group].value += value;
    if (value != 0) groups[k / kFp4Group].exponent = scale_exponent(mma, block[k]);
  }
  return fuse(mma, groups, c);
}

// AMD CDNA

double exact_rule(const Mma& mma, ProductBlock block, double c) {
  std::array<double, 33> terms = {c};
  std::ranges::transform(block, terms.begin() + 1, [](const Factors& f) { return f.a * f.b; });
  return round_to(sum_to_odd(std::span(terms).first(block.size() + 1)), mma.result);
}

double cdna2_rule(const Mma& mma, ProductBlock block, double c) {
  const auto input = [](double x, Format format) { return is_subnormal(x, format) ? 0.0 : x; };
  // Rounding a sum of two f32 values to f64 first is harmless, since 53 >= 2 * 24 + 2.
  const auto rounded = [](double x) { return flushed(round_to(x, Format::f32), Format::f32); };
  const auto p = [&](int k) { return rounded(input(block[k].a, mma.a) * input(block[k].b, mma.b)); };
  double sum = rounded(p(0) + p(1));
  if (block.size() == 4) sum = rounded(sum + rounded(p(2) + p(3)));
  return rounded(input(c, Format::f32) + sum);
}

// Cuts and sums the products first, first + stride, and so on, without the accumulator.
AlignedTerm cdna3_products(const Mma& mma, ProductBlock block, size_t first, size_t stride) {
  std::array<AlignedTerm, 8> terms;
  for (size_t k = first; k < block.size(); k += stride) {
    const AlignedTerm term = product(mma, block[k]);
    terms[k / stride] = {overflowed(term.value), term.exponent};
  }
  const int top = largest_exponent(terms);
  return {chopped_sum(terms, top - 24), top};
}

double cdna3_rule(const Mma& mma, ProductBlock block, double c) {
  const bool fp8 = bytes_of(mma.a) == 1;
  AlignedTerm sum = cdna3_products(mma, block, 0, fp8 ? 2 : 1);
  if (fp8) {
    const AlignedTerm odd = cdna3_products(mma, block, 1, 2);
    const int top = std::max(sum.exponent, odd.exponent);
    sum = {down(sum.value, top - 24) + down(odd.value, top - 24), top};
  }
  const int top = std::max(sum.exponent, exponent(c, Format::f32));
  const bool c_left_out = fp8 && std::isfinite(c) && exponent(c, Format::f32) < top - 25;
  const double total = down(sum.value, top - 32) + (c_left_out ? 0 : down(c, top - 24));
  return round_to(down(total, exponent(total, Format::f32) - 31), Format::f32);
}

// AMD RDNA

// Returns the result of a step that has an infinity or a NaN among its inputs. For any other step it returns some
// finite value.
double rdna_non_finite(ProductBlock block, double c) {
  double sum = 0;
  for (const Factors& f : block) {
    if (std::isnan(f.a) || std::isnan(f.b)) return rdna_operand_nan();
    sum += f.a * f.b;
  }
  if (!std::isnan(sum) && std::isnan(c)) return c;
  return std::isnan(sum + c) ? nan_of(BlockRule::rdna3) : sum + c;
}

double rdna3_rule(const Mma& mma, ProductBlock given, double c) {
  std::array<Factors, 2> factors;
  std::ranges::transform(given, factors.begin(), [&](const Factors& f) {
    return mma.a == Format::bf16 ? Factors{flushed(f.a, mma.a), flushed(f.b, mma.b)} : f;
  });
  const ProductBlock block = std::span(factors).first(given.size());
  c = flushed(c, Format::f32);
  if (const double special = rdna_non_finite(block, c); !std::isfinite(special)) return special;

  // A product's true exponent is at most one above its stored one, so lead - 26 can win only for c.
  int grid = lead(c) - 26;
  for (const Factors& f : block) grid = std::max(grid, product(mma, f).exponent - 24);
  if (grid < kNoExponent) return 0;
  const auto units = [&](double term) {
    const double n = std::floor(std::ldexp(std::abs(term), -grid));
    return std::signbit(term) == std::signbit(c) ? n : -n - 1;
  };
  double total = units(c);
  for (const Factors& f : block) total += units(f.a * f.b);
  const double result = std::ldexp(round_to(std::signbit(c) ? -total : total, Format::f32), grid);
  return without_negative_zero(overflowed(flushed(result, Format::f32)));
}

double rdna4_rule(const Mma& mma, ProductBlock block, double c) {
  if (const double special = rdna_non_finite(block, c); !std::isfinite(special)) return special;
  int grid = exponent(c, Format::f32) - 26;
  std::array<double, 2> pairs;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const std::array terms = {product(mma, block[2 * i]), product(mma, block[2 * i + 1])};
    const int pair_grid = largest_exponent(terms) - 24;
    pairs[i] = down(terms[0].value, pair_grid) + down(terms[1].value, pair_grid);
    grid = std::max(grid, pair_grid);
  }
  const bool c_left_out = lead(c) < grid && grid > -126;
  const double total = down(pairs[0], grid) + down(pairs[1], grid) + (c_left_out ? 0 : down(c, grid));
  return without_negative_zero(round_to(total, Format::f32));
}

double fused_multiply_add_rule(const Mma& mma, ProductBlock block, double c) {
  const Factors& f = block[0];
  return mma.result == Format::f64 ? std::fma(f.a, f.b, c) : round_to(add_to_odd(f.a * f.b, c), mma.result);
}

}  // namespace

double apply_block_rule(const Mma& mma, std::span<const Factors> block, double c) {
  // The rules are in the order of BlockRule.
  constexpr std::array kRules = {aligned_rule, widened_rule, grouped_rule,           exact_rule, cdna2_rule, cdna3_rule,
                                 rdna3_rule,   rdna4_rule,   fused_multiply_add_rule};
  const BlockRule rule = mma.path->rule;
  const double d = kRules[static_cast<size_t>(rule)](mma, block, c);
  return std::isnan(d) && !is_rdna(rule) ? nan_of(rule) : d;
}

}  // namespace ulpscope
