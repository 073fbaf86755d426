#include "explain/causes/hypothesis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/text.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// A free scalar can be fitted to any single element, and two probabilities that sum to 1 count as a single element.
constexpr int64_t kFewestFittedValues = 3;

double to_digits(double value, int digits) { return std::stod(fmt::format("{:.{}e}", value, digits - 1)); }

// Tries values of one hypothesis's scalar.
class ScalarFit {
 public:
  ScalarFit(const Trial& trial, const Explanation& base, Hypothesis hypothesis, Effort& effort)
      : trial_(trial), base_(base), hypothesis_(std::move(hypothesis)), effort_(effort) {}

  std::optional<Explanation> at(double value) const {
    if (const auto& scalar = hypothesis_.first().scalar; scalar && value < scalar->least) return std::nullopt;
    Explanation explanation{.hypotheses = base_.hypotheses};
    explanation.hypotheses.push_back({hypothesis_.variants, value});
    explanation.values = trial_.evaluate(trial_.region(explanation.rewrite(trial_.history().graph())));
    ++effort_.evaluations;
    if (!explanation.values) return std::nullopt;
    explanation.fit = trial_.fit(base_.values, explanation.values);
    effort_.has_values = true;
    return std::isfinite(explanation.fit.after) ? std::optional(explanation) : std::nullopt;
  }

  std::optional<Explanation> best(const FittedScalar& scalar) const {
    Explanation start = base_;
    start.hypotheses.push_back({hypothesis_.variants, scalar.original});
    auto probe = at(scalar.usual.front());
    if (!probe || !(scalar.is_periodic || correlates(probe->fit, probe->values))) return std::nullopt;
    start.fit = {.before = probe->fit.before, .after = probe->fit.before};
    std::vector<Explanation> points = {start, *probe};
    // The effect of a large change need not be linear in the scalar, so the usual values are tried as other starting
    // points.
    constexpr double kFarFraction = 10;
    const bool is_nonlinear =
        probe->fit.least() > 4 * static_cast<double>(probe->fit.count) || std::abs(probe->fit.fraction) > kFarFraction;
    for (size_t i = 1; is_nonlinear && i < scalar.usual.size(); ++i) {
      if (auto point = scalar.usual[i] == scalar.original ? std::nullopt : at(scalar.usual[i]))
        points.push_back(*point);
      keep_best_two(points);
    }
    return simplest(scalar, refine(points), points);
  }

 private:
  struct Estimate {
    double value = 0;
    double error = 0;
  };

  static double value_of(const Explanation& explanation) { return explanation.hypotheses.back().value; }

  static void keep_best_two(std::vector<Explanation>& points) {
    std::ranges::stable_sort(points, {}, [](const Explanation& point) { return point.fit.after; });
    points.resize(2);
  }

  // Whether the port's error correlates significantly with the probe's effect, with either sign, and the line explains
  // enough of the error to be worth following.
  bool correlates(const Fit& fit, const Array& values) const {
    const double excess = fit.before - 4 * static_cast<double>(fit.count);
    if (std::abs(fit.fraction) * fit.distance <= policy::kSignificance || fit.before - fit.least() < 0.01 * excess)
      return false;
    return std::abs(fit.fraction) >
           policy::kSignificance * fraction_error(trial_.measured().spread, base_.values, values);
  }

  // Refines the scalar by the secant method, on the two best points so far.
  Estimate refine(std::vector<Explanation>& points) const {
    constexpr int kMostSteps = 8;
    Estimate estimate;
    for (int step = 0; step < kMostSteps; ++step) {
      keep_best_two(points);
      const double span = value_of(points[1]) - value_of(points[0]);
      const double fraction = trial_.fit(points[0].values, points[1].values).fraction;
      const double error = fraction_error(trial_.measured().spread, points[0].values, points[1].values);
      if (!std::isfinite(error)) return {value_of(points[0]), estimate.error};
      estimate = {value_of(points[0]) + fraction * span, std::abs(error * span)};
      const auto next = std::abs(fraction) < error ? std::nullopt : at(estimate.value);
      if (!next || next->fit.after >= points[1].fit.after) break;
      points.push_back(*next);
    }
    keep_best_two(points);
    return estimate;
  }

  std::optional<Explanation> simplest(const FittedScalar& scalar, const Estimate& estimate,
                                      const std::vector<Explanation>& points) const {
    // Ports hold such numbers in f32, or even in their own format.
    const double slack = 4 * estimate.error + 1e-7 * std::abs(estimate.value);
    const auto distance = [&](double value) { return std::abs(value - estimate.value); };
    // The first usual value is only the probe for the slope. It is a possible answer only if it is listed again.
    const double usual = std::ranges::min(std::span(scalar.usual).subspan(1), {}, distance);
    if (distance(usual) <= slack) return at(usual);
    double value = value_of(points[0]);
    for (int digits = 6; digits > 0; --digits) {
      if (distance(to_digits(estimate.value, digits)) <= slack) value = to_digits(estimate.value, digits);
    }
    auto explanation = at(value);
    if (explanation) explanation->is_unusual = true;
    return explanation;
  }

  const Trial& trial_;
  const Explanation& base_;
  Hypothesis hypothesis_;
  Effort& effort_;
};

}  // namespace

void Hypothesis::apply(Rewrite& rewrite) const {
  for (const Variant* variant : variants) rewrite.replace(variant->site->outputs[0], variant->build(rewrite, value));
}

std::string Hypothesis::text(const Graph& graph) const {
  std::string words = first().change;
  if (first().scalar) words.replace(words.find("{}"), 2, fmt::format("{:.6g}", value));
  const Node& site = *first().site;
  words += " at " + quote(graph.values[site.outputs[0]].name);
  if (!site.origin.line.empty()) words += fmt::format(" ({})", site.origin.line);
  if (variants.size() > 1)
    words += fmt::format(" and {} more place{} like it", variants.size() - 1, variants.size() > 2 ? "s" : "");
  return words;
}

std::vector<Hypothesis> hypotheses_from(std::span<const Variant> variants) {
  std::vector<Hypothesis> everywhere;
  std::map<std::string_view, size_t> places;
  for (const Variant& variant : variants) {
    const auto [place, is_new] = places.emplace(variant.change, everywhere.size());
    if (is_new) everywhere.emplace_back();
    everywhere[place->second].variants.push_back(&variant);
  }
  std::vector<Hypothesis> hypotheses;
  for (const Hypothesis& all : everywhere) {
    if (all.variants.size() > 1) hypotheses.push_back(all);
  }
  for (const Hypothesis& all : everywhere) {
    for (size_t i = 0; all.first().comes_in_pairs && all.variants.size() > 2 && i + 1 < all.variants.size(); i += 2) {
      hypotheses.push_back({{all.variants[i], all.variants[i + 1]}});
    }
  }
  for (const Variant& variant : variants) hypotheses.push_back({{&variant}});
  return hypotheses;
}

Rewrite Explanation::rewrite(const Graph& graph) const {
  Rewrite changes(graph);
  for (const Hypothesis& hypothesis : hypotheses) hypothesis.apply(changes);
  return changes;
}

std::optional<Explanation> extend(const Trial& trial, const Explanation& base, Hypothesis hypothesis, Effort& effort) {
  const std::optional<FittedScalar>& scalar = hypothesis.first().scalar;
  const ScalarFit search(trial, base, std::move(hypothesis), effort);
  auto explanation = scalar ? search.best(*scalar) : search.at(0);
  if (!explanation || (explanation->is_unusual && explanation->fit.count < kFewestFittedValues)) return std::nullopt;
  return trial.supports(explanation->fit, base.values, explanation->values) ? explanation : std::nullopt;
}

}  // namespace ulpscope
