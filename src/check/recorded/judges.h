#pragma once

// One function for each rule. Each sets the statistics and the evidence of a stage whose shapes agree.

#include "check/recorded/rule.h"
#include "measure/grid.h"
#include "measure/reconcile.h"
#include "verdict/report.h"

namespace ulpscope::rules {

// The rules that state a limit. The caller looks for patterns if the stage fails.
void judge_exact(const Reconciled& pair, Stage& stage);
void judge_tolerance(const Reconciled& pair, const ToleranceRule& rule, Stage& stage);
void judge_ulps(const Reconciled& pair, const UlpRule& rule, Stage& stage);
void judge_probabilities(const Reconciled& pair, const ProbabilityRule& rule, Stage& stage);
// `limit` is null if the file has none for this stage.
void judge_limit(const Reconciled& pair, const Limit* limit, Stage& stage);

// The rules that derive a limit. Patterns are part of their evidence, so they look for them themselves.
void judge_inferred(const Reconciled& pair, bool picture, Stage& stage);
// `baseline` is null if that run lacks this stage.
void judge_by_baseline(const Reconciled& pair, const NamedTensor* baseline, bool picture, Stage& stage);

// Adds the figures by which 8-bit results are usually scored.
void add_step_figures(const StepCounts& steps, Stage& stage);

}  // namespace ulpscope::rules
