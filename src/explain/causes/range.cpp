#include "explain/causes/range.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "explain/causes/textbook.h"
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

std::optional<Finding> find_textbook_formula(const Trial& trial, bool in_one_node) {
  // Each costs a run to the stage.
  constexpr size_t kMostNodes = 32;
  const auto port = trial.measured().port.values<double>();
  const bool is_finite = std::ranges::all_of(port, [](double x) { return std::isfinite(x); });
  const Format format = trial.history().precision().base.stored_format(Format::f32);
  // Real values are far too small for their squares to overflow a format with the exponents of f32.
  if (is_finite && max_finite(format) > max_finite(Format::f16)) return std::nullopt;
  if (std::ranges::none_of(trial.region().graph.nodes, has_textbook_formula)) return std::nullopt;
  for (const TextbookFormula& formula : textbook_formulas()) {
    TextbookContext context(formula, format);
    const Array values = trial.run_in(context);
    const auto finding = [&](std::string_view place) {
      return Finding{std::string(formula.kind),
                     fmt::format("{}{} loses the same values as the port. {}",
                                 fmt::format(fmt::runtime(formula.flaw), name_of(format)), place, formula.remedy)};
    };
    if (!in_one_node && loses_the_same_values(trial, values)) return finding("");
    const auto nodes = context.lossy_nodes();
    for (size_t i = 0; in_one_node && nodes.size() > 1 && i < std::min(nodes.size(), kMostNodes); ++i) {
      TextbookContext confined(formula, format, nodes[i]);
      if (loses_the_same_values(trial, trial.run_in(confined)))
        return finding(fmt::format(", in {} alone,", describe(trial.region().graph, *nodes[i])));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> find_range_loss(const Trial& trial) {
  const auto overflow = find_overflowing_value(trial);
  return overflow ? overflow : find_textbook_formula(trial, false);
}

std::optional<Finding> find_local_range_loss(const Trial& trial) { return find_textbook_formula(trial, true); }

}  // namespace ulpscope
