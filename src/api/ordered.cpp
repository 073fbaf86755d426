#include "api/ordered.h"

#include <vector>

#include "api/mma_gemm.h"
#include "base/error.h"
#include "base/parallel.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

constexpr int64_t kTermsPerTask = 1 << 14;

void require_float_accumulator(const Reduction& reduction) {
  require(is_float(reduction.format) && !info(reduction.format).is_bare_exponent(),
          "sums accumulate in a floating-point format with a sign, not in {}.", name_of(reduction.format));
}

std::vector<double> factors_of(const Tensor& tensor, const Reduction& reduction, std::string_view name) {
  std::vector<double> values = tensor.values();
  require(reduction.format == Format::f64 || holds_all(Format::f32, values),
          "{} holds values that f32 does not. Round them first, or accumulate in f64.", name);
  return values;
}

}  // namespace

Tensor sum_rows(const Reduction& reduction, const Tensor& terms) {
  require_float_accumulator(reduction);
  require(!terms.shape().empty(), "a scalar has no axis to sum along.");
  const Shape shape(terms.shape().begin(), terms.shape().end() - 1);
  const int64_t length = terms.shape().back();
  std::vector<double> sums(element_count(shape));
  parallel_for(std::ssize(sums), kTermsPerTask / (length + 1) + 1, [&](int64_t begin, int64_t end) {
    std::vector<double> rows((end - begin) * length);
    terms.read(begin * length, rows);
    for (int64_t row = begin; row < end; ++row) {
      sums[row] = ordered_sum(reduction, std::span(rows).subspan((row - begin) * length, length));
    }
  });
  return Tensor::from_values(reduction.format, shape, sums);
}

Tensor multiply_add(const Reduction& reduction, const Tensor& a, const Tensor& b, const Tensor& c) {
  require_float_accumulator(reduction);
  require(a.shape() == c.shape() && b.shape() == c.shape(), "the shapes {}, {} and {} differ.", shape_text(a.shape()),
          shape_text(b.shape()), shape_text(c.shape()));
  const std::vector<double> left = factors_of(a, reduction, "a");
  const std::vector<double> right = factors_of(b, reduction, "b");
  std::vector<double> sums = c.values();
  parallel_for(c.size(), kTermsPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) sums[i] = ordered_dot(reduction, {&left[i], 1}, {&right[i], 1}, sums[i]);
  });
  return Tensor::from_values(reduction.format, c.shape(), sums);
}

Tensor multiply_tensors(const Reduction& reduction, const Tensor& a, const Tensor& b, const std::optional<Tensor>& c) {
  require_float_accumulator(reduction);
  const Shape shape = product_shape(a.shape(), b.shape());
  if (c) require(c->shape() == shape, "C is {}, but the product is {}.", shape_text(c->shape()), shape_text(shape));
  const std::vector<double> left = factors_of(a, reduction, "A");
  const std::vector<double> right = factors_of(b, reduction, "B");
  std::vector<double> sums = c ? c->values() : std::vector<double>(element_count(shape));
  const int64_t k = a.shape()[1];
  ordered_gemm(reduction, {left.data(), shape[0], k}, {right.data(), k, shape[1]},
               {sums.data(), shape[1], c.has_value()});
  return Tensor::from_values(reduction.format, shape, sums);
}

}  // namespace ulpscope
