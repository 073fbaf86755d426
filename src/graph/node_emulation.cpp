#include "graph/node_emulation.h"

#include <algorithm>
#include <cmath>

#include "graph/conversion.h"
#include "graph/factors.h"
#include "graph/operator.h"
#include "graph/own_attributes.h"
#include "numeric/emulated_gemm.h"
#include "numeric/reduction.h"

namespace ulpscope {
namespace {

// Whether the precision leaves the sums at their defaults, so that they may take the evaluator's own fast order.
bool has_plain_sums(const Arithmetic& arithmetic) { return arithmetic.reduction() == Arithmetic().reduction(); }

// Whether the node's first two operands are what it hands to Context::multiply.
bool multiplies(const Node& node) { return node.is(Family::product) && node.op->role != Role::composite; }

std::vector<double> copy_of(const Product& c, int64_t rows, int64_t columns) {
  std::vector<double> values(rows * columns);
  std::visit(
      [&](auto* results) {
        for (int64_t i = 0; i < rows; ++i) std::copy_n(results + i * c.row_stride, columns, &values[i * columns]);
      },
      c.data);
  return values;
}

}  // namespace

std::vector<Array> NodeEmulation::evaluate(const Node& node, std::span<const Array> inputs) {
  const Arithmetic own = arithmetic_for(node, arithmetic_);
  return own == arithmetic_ ? evaluate(node, inputs, {}) : NodeEmulation(own, losses_).evaluate(node, inputs, {});
}

std::vector<Array> NodeEmulation::evaluate(const Node& node, std::span<const Array> inputs,
                                           const std::array<std::optional<Format>, 2>& stored) {
  if (!multiplies(node) || arithmetic_ == Arithmetic()) return evaluate_node(node, inputs, *this);
  sums_from_bias_ = node.attributes.has(kSumsFromBias);
  std::vector<Array> operands(inputs.begin(), inputs.end());
  for (size_t i = 0; i < factors_.size(); ++i) {
    if (!operands[i] || !operands[i].is_float()) continue;
    const auto axis = i == 1 && arithmetic_.cache ? cached_axis(node, operands[i].rank()) : std::nullopt;
    if (axis) operands[i] = cached(operands[i], *axis, *arithmetic_.cache);
    factors_[i].format = factor_format(node, i, operands[i].declared(), arithmetic_);
    operands[i] = prepare_factor(operands[i], axis ? std::nullopt : stored[i], factors_[i]);
  }
  return evaluate_node(node, operands, *this);
}

Array NodeEmulation::cached(const Array& array, int axis, Format format) const {
  RangeLoss* loss = losses_ != nullptr ? &losses_->operands : nullptr;
  const auto quantiser = arithmetic_.quantiser(format);
  return quantiser ? quantised(array, axis, *quantiser, loss)
                   : converted(array, format, RoundingMode::nearest_even, arithmetic_, loss);
}

Array NodeEmulation::prepare_factor(const Array& array, std::optional<Format> stored, FactorInfo& factor) const {
  if (factor.format == Format::f64 && arithmetic_.accumulate != Format::f64) factor.format = Format::f32;
  RangeLoss* loss = losses_ != nullptr ? &losses_->operands : nullptr;
  const auto convert = [&] { return converted(array, factor.format, arithmetic_.operand_rounding, arithmetic_, loss); };
  if (!arithmetic_.is_scaled(factor.format)) {
    return stored == factor.format && !arithmetic_.flush_to_zero ? array : convert();
  }
  // Scaled rows and blocks run along the summed axis, so scaling waits until multiply() has the matrices. The loss from
  // one scale for the whole tensor is the same in any layout, so it is measured here.
  factor.range = value_range(last_axis_rows(array));
  if (loss != nullptr && arithmetic_.scales.span == Scaling::Span::tensor) convert();
  return array;
}

void NodeEmulation::multiply(const Matrix& a, const Matrix& b, const Product& c) const {
  const auto& [left, right] = factors_;
  const bool scaled = arithmetic_.is_scaled(left.format) || arithmetic_.is_scaled(right.format);
  if (has_plain_sums(arithmetic_) && arithmetic_.unit == nullptr && !scaled) return Context::multiply(a, b, c);

  std::vector<double> exact;
  if (losses_ != nullptr && c.accumulate) exact = copy_of(c, a.rows, b.columns);
  RangeLoss scaling;
  const bool watches_scaling = losses_ != nullptr && arithmetic_.scales.span != Scaling::Span::tensor;
  if (sums_from_bias_ && arithmetic_.unit == nullptr && !scaled) {
    ordered_gemm(arithmetic_.reduction(), a, b, c);
  } else {
    emulated_gemm(arithmetic_, {a, left.format, left.range}, {b, right.format, right.range}, c,
                  watches_scaling ? &scaling : nullptr);
  }
  if (losses_ == nullptr) return;
  if (scaling.values > 0) {
    const std::scoped_lock lock(losses_mutex_);
    losses_->operands.add(scaling);
  }

  // Only the exact product tells an overflow from an infinite operand, or an underflow from a true zero. It is worth
  // its cost where the accumulator has less range than f32, or a sum is not finite.
  const std::vector<double> sums = copy_of(c, a.rows, b.columns);
  const bool short_range = info(arithmetic_.accumulate).exponent_bits < info(Format::f32).exponent_bits;
  if ((scaled || !short_range) && std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); })) {
    const std::scoped_lock lock(losses_mutex_);
    losses_->sums.values += std::ssize(sums);
    return;
  }
  exact.resize(sums.size());
  gemm(a, b, {exact.data(), b.columns, true});
  watch_sums(exact, sums, scaled);
}

double NodeEmulation::sum(std::span<const double> terms) const {
  if (has_plain_sums(arithmetic_)) return Context::sum(terms);
  const double result = ordered_sum(arithmetic_.reduction(), terms);
  if (losses_ != nullptr) watch_sums(std::array{Context::sum(terms)}, std::array{result}, false);
  return result;
}

void NodeEmulation::watch_sums(std::span<const double> exact, std::span<const double> sums, bool scaled) const {
  const RangeLoss loss = measure_range_loss(exact, sums, arithmetic_.accumulate, scaled);
  const std::scoped_lock lock(losses_mutex_);
  losses_->sums.add(loss);
}

}  // namespace ulpscope
