#pragma once

// Sums and dot products as a kernel computes them without a matrix unit: in a given order, rounded after every step.

#include <cstdint>
#include <span>

#include "numeric/format.h"
#include "numeric/gemm.h"
#include "numeric/reduction_order.h"

namespace ulpscope {

struct Reduction {
  // Each running sum is rounded to this, to nearest even.
  Format format = Format::f32;
  ReductionOrder order;
  // Whether a product, or a term from a wider format, is added to a running sum without being rounded first. A term
  // that starts a sum is always rounded; in a tree, that is each leaf to the left of its +.
  bool fused = true;
  bool flush_to_zero = false;

  bool operator==(const Reduction&) const = default;
};

// A sequential sum starts from `start`. Any other order adds it last.
double ordered_sum(const Reduction& reduction, std::span<const double> terms, double start = 0);

// The factors must fit f32 unless the format is f64.
double ordered_dot(const Reduction& reduction, std::span<const double> a, std::span<const double> b, double start = 0);

// Computes ordered_dot for each result, with SIMD and threads. The sums start from what `c` holds if it accumulates.
// The bits are the same for any number of threads and SIMD target, NaN payloads aside.
void ordered_gemm(const Reduction& reduction, const Matrix& a, const Matrix& b, const Product& c);

// The plain twin of ordered_gemm.
void ordered_gemm_plain(const Reduction& reduction, const Matrix& a, const Matrix& b, const Product& c);

}  // namespace ulpscope
