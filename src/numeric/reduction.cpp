#include "numeric/reduction.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/parallel.h"
#include "numeric/exact_sum.h"
#include "numeric/reduction_kernels.h"
#include "numeric/reduction_steps.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

using Kind = ReductionOrder::Kind;

// The arithmetic of one running sum.
class Adder {
 public:
  Adder(Format format, bool fused, bool flush_to_zero)
      : format_(format), fused_(fused), least_(flush_to_zero ? min_normal(format) : 0) {}

  double round(double x) const {
    if (format_ != Format::f64) x = format_ == Format::f32 ? static_cast<float>(x) : round_to(x, format_);
    return std::abs(x) < least_ ? std::copysign(0.0, x) : x;
  }

  // Rounding a sum of two narrower values to f64 first is harmless, since 53 >= 2 * 24 + 2.
  double add(double x, double y) const { return round(x + y); }

  double fold(double sum, double a, double b) const {
    if (!fused_) return add(sum, round(a * b));
    return round(format_ == Format::f64 ? std::fma(a, b, sum) : add_to_odd(a * b, sum));
  }

 private:
  Format format_;
  bool fused_;
  double least_;
};

// The sum of a[k] * b[k * b_stride].
double reduce(const Reduction& reduction, std::span<const double> a, const double* b, int64_t b_stride, double start) {
  const Adder result(reduction.format, reduction.fused, reduction.flush_to_zero);
  const Adder adder = reduction.order.kind == Kind::wide ? Adder(Format::f64, true, false) : result;
  std::vector<double> sums;
  for_each_step(reduction.order, std::ssize(a), [&](const ReductionStep& step) {
    using enum ReductionStep::Action;
    if (step.action == push_start) sums.push_back(adder.round(start));
    if (step.action == push) sums.push_back(adder.round(a[step.first] * b[step.first * b_stride]));
    double sum = sums.back();
    for (int64_t i = 0, k = step.first; step.action == fold && i < step.count; ++i, k += step.stride) {
      sum = adder.fold(sum, a[k], b[k * b_stride]);
    }
    if (step.action == add) {
      sums.pop_back();
      sum = adder.add(sums.back(), sum);
    }
    sums.back() = sum;
  });
  return result.round(sums.back());
}

// Runs the ordinary GEMM in the type T, whatever the type of `c`, and then rounds each result.
template <typename T>
void chain_gemm(const Adder& result, const Matrix& a, const Matrix& b, const Product& c) {
  std::vector<T> sums(a.rows * b.columns);
  for (int64_t i = 0; c.accumulate && i < a.rows; ++i) {
    for (int64_t j = 0; j < b.columns; ++j) sums[i * b.columns + j] = static_cast<T>(c.at(i, j));
  }
  gemm(a, b, {sums.data(), b.columns, c.accumulate});
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < b.columns; ++j) c.set(i, j, result.round(sums[i * b.columns + j]));
  }
}

}  // namespace

double ordered_sum(const Reduction& reduction, std::span<const double> terms, double start) {
  const double one = 1;
  return reduce(reduction, terms, &one, 0, start);
}

double ordered_dot(const Reduction& reduction, std::span<const double> a, std::span<const double> b, double start) {
  return reduce(reduction, a, b.data(), 1, start);
}

void ordered_gemm(const Reduction& reduction, const Matrix& a, const Matrix& b, const Product& c) {
  const Adder result(reduction.format, reduction.fused, reduction.flush_to_zero);
  const bool chain = reduction.order.kind == Kind::sequential && reduction.fused && !reduction.flush_to_zero;
  if (chain && reduction.format == (std::holds_alternative<float*>(c.data) ? Format::f32 : Format::f64)) {
    gemm(a, b, c);
  } else if (chain && reduction.format == Format::f32) {
    chain_gemm<float>(result, a, b, c);
  } else if (reduction.order.kind == Kind::wide) {
    chain_gemm<double>(result, a, b, c);
  } else if (info(reduction.format).non_finite == NonFinite::ieee) {
    multiply_in_order(reduction, a, b, c);
  } else {
    ordered_gemm_plain(reduction, a, b, c);
  }
}

void ordered_gemm_plain(const Reduction& reduction, const Matrix& a, const Matrix& b, const Product& c) {
  parallel_for_each(a.rows, [&](int64_t i) {
    const std::vector<double> row = a.row(i);
    for (int64_t j = 0; j < b.columns; ++j) {
      c.set(i, j, ordered_dot(reduction, row, b.transposed().row(j), c.accumulate ? c.at(i, j) : 0));
    }
  });
}

}  // namespace ulpscope
