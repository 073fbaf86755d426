// The errors that WGSL allows its built-in functions (WGSL specification, "Accuracy of Concrete Floating Point
// Expressions"). Where it says that a function inherits its accuracy from a formula, the bounds of the formula's steps
// are carried through to first order.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string_view>

#include "noise/noise_terms.h"

namespace ulpscope {
namespace {

// The entries of the specification's table for one format.
struct ShaderAccuracy {
  double ulp;
  double ulps_of_exp;
  double ulps_of_atan;
  // The bounds of log, sin and asin are absolute errors.
  double of_log;
  double of_sine;
  double of_arcsine;

  double relative_of_exp(double x) const { return (ulps_of_exp + 2 * std::abs(x)) * ulp; }
  double relative_of_division() const { return 2.5 * ulp; }
  double log_error(double y) const { return std::max(std::abs(y) <= 1 ? of_log : 0, 3 * ulp * std::abs(y)); }
  // The error bound of the square root of x^2 + 1, x^2 - 1 or 1 - x^2. A root is one over an inverse root, which may be
  // off by 2 ulps.
  double root_error(double x, double root) const {
    return (2 * ulp + relative_of_division()) * root + std::min(ulp * x * x / root, std::abs(x) * std::sqrt(ulp));
  }
};

constexpr ShaderAccuracy kF32Accuracy = {0x1p-23, 3, 4096, 0x1p-21, 0x1p-11, 6.81e-5};
constexpr ShaderAccuracy kF16Accuracy = {0x1p-10, 1, 5, 0x1p-7, 0x1p-7, 3.91e-3};

// The largest error of y = f(x).
using ErrorBound = double (*)(const ShaderAccuracy&, double x, double y);

double arcsine_bound(const ShaderAccuracy& a, double x, double y) {
  const double from_root = std::abs(x) * a.root_error(x, std::sqrt(1 - x * x));
  return std::max(a.of_arcsine, a.ulps_of_atan * a.ulp * std::abs(y) + from_root);
}

double sine_bound(const ShaderAccuracy& a, double /*x*/, double /*y*/) { return a.of_sine; }
double hyperbolic_bound(const ShaderAccuracy& a, double x, double /*y*/) { return a.relative_of_exp(x) * std::cosh(x); }

// asinh and acosh are both log(x + root), and that sum is exp(y).
double area_bound(const ShaderAccuracy& a, double x, double y) {
  return a.root_error(x, std::abs(std::exp(y) - x)) * std::exp(-y) + a.ulp + a.log_error(y);
}

struct FunctionRow {
  std::string_view op;
  ErrorBound bound;
};

constexpr FunctionRow kFunctionRows[] = {
    {"Acos", arcsine_bound},
    {"Acosh", area_bound},
    {"Asin", arcsine_bound},
    {"Asinh", area_bound},
    {"Atan", [](const ShaderAccuracy& a, double, double y) { return a.ulps_of_atan * a.ulp * std::abs(y); }},
    {"Atanh", [](const ShaderAccuracy& a, double,
                 double y) { return (2 * a.ulp + a.relative_of_division() + a.log_error(2 * y)) / 2; }},
    {"Cos", sine_bound},
    {"Cosh", hyperbolic_bound},
    {"Exp", [](const ShaderAccuracy& a, double x, double y) { return a.relative_of_exp(x) * y; }},
    {"Log", [](const ShaderAccuracy& a, double, double y) { return a.log_error(y); }},
    {"Pow",
     [](const ShaderAccuracy& a, double x, double y) {
       const double binades = std::log2(std::abs(x));
       const double exponent = std::log2(std::abs(y));
       const double from_log = binades == 0 ? 0 : std::abs(exponent / binades) * a.log_error(binades);
       return std::abs(y) * (a.relative_of_exp(exponent) + std::numbers::ln2 * from_log);
     }},
    {"Sin", sine_bound},
    {"Sinh", hyperbolic_bound},
    {"Tan",
     [](const ShaderAccuracy& a, double, double y) {
       return a.of_sine * (1 + std::abs(y)) * std::hypot(1, y) + a.relative_of_division() * std::abs(y);
     }},
    {"Tanh",
     [](const ShaderAccuracy& a, double x, double y) {
       return std::max(1e-5, a.relative_of_exp(x) * (1 + std::abs(y)) + a.relative_of_division() * std::abs(y));
     }},
};

}  // namespace

OperatorNoise shader_noise(const NoiseSite& site) {
  const auto* row = std::ranges::find(kFunctionRows, site.node.op->name, &FunctionRow::op);
  if (row == std::end(kFunctionRows) || site.inputs[0].size() != site.result.size()) return {};
  const ShaderAccuracy& accuracy = site.roundoffs.stored >= kF16Accuracy.ulp / 2 ? kF16Accuracy : kF32Accuracy;
  // Errors that are spread evenly up to a bound have this fraction of it as their standard deviation.
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) {
            return std::numbers::inv_sqrt3 * row->bound(accuracy, site.inputs[0].at(i), site.result.at(i));
          })};
}

}  // namespace ulpscope
