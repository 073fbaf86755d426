#include <cmath>

#include "base/error.h"
#include "check/recorded/judges.h"
#include "measure/statistics.h"

namespace ulpscope::rules {
namespace {

void record_limit(bool is_within, Stage& stage) {
  stage.evidence.agreement = Agreement::within_tolerance;
  if (!is_within) stage.evidence.add(Fault::outside_limit);
}

}  // namespace

void add_step_figures(const StepCounts& steps, Stage& stage) {
  const auto count = static_cast<double>(stage.statistics->count);
  const double identical = (steps.none - stage.statistics->non_finite_mismatches) / count;
  const double within_one = (steps.at_most_one - stage.statistics->non_finite_mismatches) / count;
  stage.figures = {{"share_identical", identical},
                   {"share_within_one_step", within_one},
                   {"max_steps", static_cast<double>(steps.max)}};
  stage.notes.push_back(
      fmt::format("In {}, {:.4g}% of the codes are identical and {:.4g}% within one step; the largest "
                  "step is {}.",
                  stage.precision, 100 * identical, 100 * within_one, steps.max));
}

void judge_exact(const Reconciled& pair, Stage& stage) {
  stage.statistics = measure(pair.reference, pair.port);
  stage.evidence.agreement = Agreement::identical;
  if (stage.statistics->unequal == 0) return;
  stage.evidence.add(Fault::unequal);
  stage.notes.push_back(fmt::format("{} of {} elements are unequal.", stage.statistics->unequal, pair.port.size()));
}

void judge_tolerance(const Reconciled& pair, const ToleranceRule& rule, Stage& stage) {
  const auto [statistics, scores] = measure(pair.reference, pair.port, ErrorScale::linear(rule.atol, rule.rtol));
  if (record_statistics(statistics, stage)) return;
  // The largest error is exact even for integers that f64 cannot tell apart.
  const bool worst_is_outside = statistics.max_error > rule.atol + rule.rtol * std::abs(statistics.worst_reference);
  const int64_t outside = std::max<int64_t>(scores.above_one, worst_is_outside ? 1 : 0);
  stage.figures = {{"outside_tolerance", static_cast<double>(outside)}};
  record_limit(outside == 0, stage);
  if (outside > 0)
    stage.notes.push_back(fmt::format("{} of {} elements are outside the tolerance.", outside, statistics.count));
}

void judge_ulps(const Reconciled& pair, const UlpRule& rule, Stage& stage) {
  const Statistics statistics = measure(pair.reference, pair.port);
  const bool is_evident = record_statistics(statistics, stage);
  if (statistics.finite == 0) return;
  Format format = pair.port.format();
  if (is_float(format)) {
    // Widening to f32 must not shrink the step. Whole numbers keep the steps of their stored format.
    format = coarser(format, infer_precision(pair.port, pair.reference, statistics.port_fraction_bits));
    format = coarser(format, pair.reference.format());
  }
  stage.precision = name_of(format);
  StepCounts steps{statistics.count, statistics.count};
  if (statistics.unequal > 0) steps = count_steps(pair.reference, pair.port, format);
  const bool both_integers = !is_float(format) && !is_float(pair.reference.format());
  if (both_integers) steps.max = static_cast<uint64_t>(std::min(statistics.max_error, 0x1p63));
  add_step_figures(steps, stage);
  if (!is_evident) record_limit(steps.max <= rule.steps, stage);
}

void judge_limit(const Reconciled& pair, const Limit* limit, Stage& stage) {
  const Statistics statistics = measure(pair.reference, pair.port);
  if (record_statistics(statistics, stage)) return;
  if (limit == nullptr) {
    stage.notes.emplace_back("The file of limits has none for this stage.");
    stage.doubt(Doubt::no_limit, "Add the stage to the file of limits, or save it again with --save-limits.");
    return;
  }
  const auto holds = [&](std::string_view what, double value, const std::optional<double>& bound) {
    if (!bound || value <= *bound) return true;
    stage.notes.push_back(fmt::format("The {} is {:.3g}, and its limit {:.3g}.", what, value, *bound));
    return false;
  };
  const bool max_holds = holds("largest error", statistics.max_error, limit->max_error);
  record_limit(holds("relative RMS error", statistics.relative_rms, limit->relative_rms) && max_holds, stage);
}

}  // namespace ulpscope::rules
