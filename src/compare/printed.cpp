#include "compare/printed.h"

#include <algorithm>
#include <cmath>

namespace ulpscope {
namespace {

// Fewer digits than this could hide a fault, so they excuse nothing.
constexpr int kMinPrintedDigits = 4;

// Half of the last printed digit, whether that is counted from the first digit (%g, %e) or from the point (%f).
double half_digit(double value, const Printing& printing) {
  return std::max(printing.step, std::pow(10, std::floor(std::log10(std::abs(value))) + 1 - printing.digits)) / 2;
}

}  // namespace

Tensor before_printing(const Tensor& printed, const Printing& printing, Format partner) {
  if (printing.digits == 0 || printed.format() != Format::f64) return printed;
  std::vector<double> values = printed.values();
  // With 6 digits, one value in 20 or fewer is that near to the f16 grid by chance.
  const bool shows_grid = printing.digits >= 6 && values.size() >= 8;
  for (const Format format : {Format::bf16, Format::f16, partner}) {
    if (format == Format::f64 || !is_float(format) || (format != partner && !shows_grid)) continue;
    const auto is_off_grid = [&](double value) {
      return std::abs(round_to(value, format, {.saturate = true}) - value) > 1.000001 * half_digit(value, printing);
    };
    if (std::ranges::any_of(values, is_off_grid)) continue;
    for (double& value : values) value = std::isfinite(value) ? round_to(value, format) : value;
    // Kept wide, so that a few round numbers are not mistaken for a narrow precision.
    return Tensor::from_values(Format::f32, printed.shape(), values);
  }
  return printed;
}

Tensor without_printing_error(const Tensor& printed, const Printing& printing, const Tensor& partner) {
  if (printing.digits < kMinPrintedDigits || !is_float(printed.format())) return printed;
  std::vector<double> values = printed.values();
  const std::vector<double> targets = partner.values();
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i]) || !std::isfinite(targets[i])) continue;
    const double reach = half_digit(values[i], printing);
    values[i] = std::clamp(targets[i], values[i] - reach, values[i] + reach);
  }
  return Tensor::from_values(Format::f64, printed.shape(), values);
}

}  // namespace ulpscope
