#include "measure/printed.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace ulpscope {
namespace {

constexpr double kMinEvidence = 24;

// Half of the last printed digit, whether that is counted from the first digit (%g, %e) or from the point (%f).
double half_digit(double value, const Printing& printing) {
  return std::max(printing.step, std::pow(10, std::floor(std::log10(std::abs(value))) + 1 - printing.digits)) / 2;
}

// Returns the evidence that the values were printed from the format's grid, in bits: -log2 of the probability that all
// lie so near to it by chance. Returns nothing if some value is too far from the grid.
std::optional<double> evidence_of_grid(const std::vector<double>& values, const Printing& printing, Format format) {
  double bits = 0;
  for (const double value : values) {
    if (value == 0 || !std::isfinite(value)) continue;
    const double reach = 1.000001 * half_digit(value, printing);  // The slack is for rounding in this test itself.
    if (std::abs(round_to(value, format) - value) > reach) return std::nullopt;
    bits += std::max(0.0, std::log2(ulp(value, format) / (2 * reach)));
  }
  return bits;
}

}  // namespace

Tensor before_printing(const Tensor& printed, const Printing& printing, Format partner) {
  if (printing.digits == 0 || printed.format() != Format::f64) return printed;
  std::vector<double> values = printed.values();
  for (const Format format : {Format::bf16, Format::f16, partner}) {
    if (format == Format::f64 || !is_float(format)) continue;
    const std::optional<double> evidence = evidence_of_grid(values, printing, format);
    if (!evidence || (format != partner && *evidence < kMinEvidence)) continue;
    for (double& value : values) value = round_to(value, format);
    // The result is stored as f32, so that a few round numbers are not mistaken for a narrow precision.
    return Tensor::from_values(Format::f32, printed.shape(), values);
  }
  return printed;
}

Tensor without_printing_error(const Tensor& printed, const Printing& printing, const Tensor& partner,
                              int fewest_digits) {
  if (printing.digits < fewest_digits || !is_float(printed.format())) return printed;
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
