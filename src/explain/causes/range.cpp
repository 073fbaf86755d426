#include "explain/causes/range.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/schedule.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

// Whether most of the values that either side has lost, both have.
bool loses_the_same_values(const Trial& trial, const Array& candidate) {
  if (!candidate) return false;
  int64_t shared = 0;
  int64_t either = 0;
  for (int64_t i = 0; i < candidate.size(); ++i) {
    if (!std::isfinite(trial.exact().at(i))) continue;
    const bool ours = !std::isfinite(candidate.at(i));
    const bool theirs = !std::isfinite(trial.measured().port.at(i));
    shared += ours && theirs ? 1 : 0;
    either += ours || theirs ? 1 : 0;
  }
  // Dividing by an infinity leaves a zero, and nothing that is not finite.
  if (either > 0) return 2 * shared > either;
  // A candidate that merely rounds as the port does has lost nothing, so it must be far from the exact value.
  const Fit fit = trial.fit(trial.exact(), candidate);
  return fit.distance > 2 * std::sqrt(static_cast<double>(fit.count)) && trial.is_reproduced_by(candidate);
}

std::optional<Finding> find_overflowing_value(const Trial& trial) {
  if (!trial.grid().is_coarse()) return std::nullopt;
  ValueId first = kNoValue;
  const Array emulated = trial.emulate(trial.history().precision(), &first);
  if (first == kNoValue || !loses_the_same_values(trial, emulated)) return std::nullopt;
  return Finding{"overflow",
                 fmt::format("{} overflows the port's format, and that reproduces the port. Keep it in f32.",
                             quote(trial.history().graph().values[first].name))};
}

Finding textbook_finding(const TextbookFormula& formula, Format format, std::string_view place) {
  return {std::string(formula.kind),
          fmt::format("{}{} loses the same values as the port. {}",
                      fmt::format(fmt::runtime(formula.flaw), name_of(format)), place, formula.remedy)};
}

}  // namespace

std::optional<Finding> RangeLossSearch::find_in_all_nodes() {
  if (auto overflow = find_overflowing_value(trial_)) return overflow;
  const auto port = trial_.measured().port.values<double>();
  const bool is_finite = std::ranges::all_of(port, [](double x) { return std::isfinite(x); });
  // Real values are far too small for their squares to overflow a format with the exponents of f32.
  if (is_finite && max_finite(format()) > max_finite(Format::f16)) return std::nullopt;
  if (std::ranges::none_of(trial_.region().graph.nodes, has_textbook_formula)) return std::nullopt;
  for (const TextbookFormula& formula : textbook_formulas()) {
    TextbookContext context(formula, format());
    if (loses_the_same_values(trial_, trial_.run_in(context))) return textbook_finding(formula, format(), "");
    const auto nodes = context.lossy_nodes();
    if (nodes.size() > 1) lossy_formulas_.push_back({&formula, {nodes.begin(), nodes.end()}});
  }
  return std::nullopt;
}

std::optional<Finding> RangeLossSearch::find_in_one_node() const {
  // Each node costs a run of the region.
  constexpr size_t kMostNodes = 32;
  for (const auto& [formula, nodes] : lossy_formulas_) {
    for (const Node* node : std::span(nodes).first(std::min(nodes.size(), kMostNodes))) {
      TextbookContext confined(*formula, format(), node);
      if (!loses_the_same_values(trial_, trial_.run_in(confined))) continue;
      return textbook_finding(*formula, format(),
                              fmt::format(", in {} alone,", describe(trial_.region().graph, *node)));
    }
  }
  return std::nullopt;
}

}  // namespace ulpscope
