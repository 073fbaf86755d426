#pragma once

// Second looks at a stage that differs. Each allows for something that only some correct ports do, and only as far as
// evaluating that very thing bears out.

#include "check/measure_stage.h"
#include "explain/causes/trial.h"
#include "noise/branch_search.h"

namespace ulpscope {

// For open choices whose outcomes the port's values did not settle. Thresholds then count as noise. Rankings never do:
// where only they can account for the error, the stage is in doubt.
void allow_for_hidden_choices(History& history, const Subgraph& region, const OpenChoices& open,
                              MeasuredStage& measured, Stage& stage);
// Allows for hidden choices in a stage of whole numbers. Returns what the port was measured against.
Tensor allow_for_hidden_choices(History& history, const Subgraph& region, const OpenChoices& open,
                                const Comparison& comparison, Stage& stage);
// For a stage of another shape, as when a mask that is close to a tie selects its elements.
void allow_for_other_shapes(History& history, const Subgraph& region, Stage& stage);
// A near tie may give a loop another number of turns than it was unrolled for. The stage is then undecided.
void allow_for_other_turns(History& history, const Subgraph& region, Stage& stage);

// For a gain or an offset that rounding to nearest has too, as when it swallows a small addend.
void allow_for_swallowed_terms(const Trial& trial, MeasuredStage& measured, Stage& stage);
// For a stage that is measured through an undecided one. Where rounding errs that much, as in a softmax of huge scores,
// a single row may err by more than the copies show. A slight excess in a row or an element is then only a doubt.
void allow_for_inherited_errors(MeasuredStage& measured, Stage& stage);
// For a port that adds all the terms of a long sum one after another.
void allow_for_one_chain(const Trial& trial, MeasuredStage& measured, Stage& stage);

}  // namespace ulpscope
