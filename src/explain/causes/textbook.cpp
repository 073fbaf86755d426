#include "explain/causes/textbook.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/scoped_value.h"
#include "graph/operator.h"
#include "noise/ensemble.h"
#include "noise/norm_rows.h"
#include "numeric/rounding.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

Array stored_in(Format format, Array values) {
  for (double& value : values.writable<double>()) value = round_to(value, format);
  return values;
}

Array log_of_stored_softmax(const Node& node, std::span<const Array> inputs, Format format) {
  if (!node.is("LogSoftmax")) return {};
  Context exact;
  const Array softmax = exact.apply("Softmax", {inputs[0]}, {{"axis", node.axis()}});
  return exact.apply("Log", {stored_in(format, softmax)});
}

Array unshifted_softmax(const Node& node, std::span<const Array> inputs, Format format) {
  if (!node.is(Family::softmax)) return {};
  Context exact;
  const Array axes = Array::of(Format::i64, {1}, std::vector{node.axis()});
  const Array powers = stored_in(format, exact.apply("Exp", {inputs[0]}));
  const Array result = exact.apply("Div", {powers, stored_in(format, exact.apply("ReduceSum", {powers, axes}))});
  return node.is("LogSoftmax") ? exact.apply("Log", {result}) : result;
}

// tanh x = (e^2x - 1) / (e^2x + 1) and softplus x = log(1 + e^x). Some accelerators give zero for a value that is lost.
template <bool kGivesZero>
Array activation_by_powers(const Node& node, std::span<const Array> inputs, Format format) {
  const bool is_gelu = node.is("Gelu") && node.attributes.text("approximate", "none") == "tanh";
  if (!is_gelu && !node.is_any_of({"Tanh", "Softplus"})) return {};
  Array result = unshared(Context().evaluate(node, inputs).front(), Element::f64);
  const double largest_exponent = std::log(max_finite(format));
  for (int64_t i = 0; i < result.size(); ++i) {
    const double x = inputs[0].at(i);
    const double argument = is_gelu ? std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x) : x;
    if (node.is("Softplus") && x > largest_exponent) result.set(i, kGivesZero ? 0 : kInfinity);
    if (!node.is("Softplus") && 2 * argument > largest_exponent) result.set(i, kGivesZero ? 0 : kNan);
  }
  return result;
}

// A row whose variance is infinite is divided down to zeros.
template <bool kSumIsStored>
Array norm_with_stored_squares(const Node& node, std::span<const Array> inputs, Format format) {
  if (!node.is_any_of({"LayerNormalization", "RMSNormalization"}) || inputs[0].size() == 0) return {};
  std::vector<Array> operands(inputs.begin(), inputs.end());
  Array& x = operands[0] = unshared(inputs[0], Element::f64);
  const int64_t length = row_length(node, x.shape());
  for (int64_t first = 0; first < x.size(); first += length) {
    const auto row = x.writable<double>().subspan(first, length);
    const double sum = node.is("RMSNormalization") ? 0 : std::accumulate(row.begin(), row.end(), 0.0);
    const double mean = sum / static_cast<double>(length);
    double stored = 0;
    for (const double value : row) {
      const double square = (value - mean) * (value - mean);
      stored = kSumIsStored ? stored + square : std::max(stored, square);
    }
    if (stored > max_finite(format)) std::ranges::fill(row, 0);
  }
  return Context().evaluate(node, operands).front();
}

bool loses_values(const Array& exact, const Array& computed) {
  for (int64_t i = 0; i < exact.size(); ++i) {
    if (std::isfinite(exact.at(i)) && !(std::abs(computed.at(i) - exact.at(i)) < 0.5)) return true;
  }
  return false;
}

constexpr auto kTextbookFormulas = std::to_array<TextbookFormula>({
    {"underflow", "The logarithm of a softmax that underflows {}", "Subtract the logarithm of the sum instead.",
     log_of_stored_softmax},
    {"overflow", "A softmax whose powers leave the range of {}", "Subtract each row's maximum first.",
     unshifted_softmax},
    {"overflow", "A tanh or softplus whose exponential overflows {}", "Clamp its argument.",
     activation_by_powers<false>},
    {"overflow", "A tanh or softplus that gives zero where its exponential overflows {}", "Clamp its argument.",
     activation_by_powers<true>},
    {"overflow", "A norm whose squares overflow {}", "Square in f32.", norm_with_stored_squares<false>},
    {"overflow", "A norm whose sum of squares overflows {}", "Sum in f32.", norm_with_stored_squares<true>},
});

}  // namespace

std::span<const TextbookFormula> textbook_formulas() { return kTextbookFormulas; }

bool has_textbook_formula(const Node& node) {
  return node.is(Family::softmax) ||
         node.is_any_of({"Attention", "Gelu", "LayerNormalization", "RMSNormalization", "Softplus", "Tanh"});
}

std::vector<Array> TextbookContext::evaluate(const Node& node, std::span<const Array> inputs) {
  const ScopedValue scope(outermost_, outermost_ == nullptr ? &node : outermost_);
  std::vector<Array> results = Context::evaluate(node, inputs);
  const Array own = only_ == nullptr || only_ == outermost_ ? formula_.evaluate(node, inputs, format_) : Array();
  if (!own) return results;
  if (std::ranges::count(lossy_nodes_, outermost_) == 0 && loses_values(results.front(), own))
    lossy_nodes_.push_back(outermost_);
  results.front() = own;
  return results;
}

}  // namespace ulpscope
