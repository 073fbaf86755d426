#pragma once

// Further tests of a stage that differs. Each allows for an effect that only some correct ports have, and only as far
// as an evaluation of that effect accounts for the error.

#include "check/measure_stage.h"
#include "explain/causes/trial.h"
#include "noise/branch_search.h"

namespace ulpscope {

// Allows for open choices whose outcomes the port's values did not settle. Crossing a threshold then counts as noise. A
// changed ranking never does: if only that can account for the error, the stage is undecided.
void allow_for_hidden_choices(History& history, const Subgraph& region, const OpenChoices& open,
                              MeasuredStage& measured, Stage& stage);
// Allows for hidden choices in a stage of whole numbers. Returns what the port was measured against.
Tensor allow_for_hidden_choices(History& history, const Subgraph& region, const OpenChoices& open,
                                const StageComparison& comparison, Stage& stage);
// Makes a stage of the wrong shape undecided if an open choice can change its shape, as when a mask that is close to a
// tie selects its elements.
void allow_for_other_shapes(History& history, const Subgraph& region, Stage& stage);
// A near tie may give a loop another number of iterations than it was unrolled for. The stage is then undecided.
void allow_for_other_iterations(History& history, const Subgraph& region, Stage& stage);

// Excuses a gain or an offset that an emulation with rounding to nearest has too, as when a sum absorbs a small addend.
void allow_for_absorbed_terms(const Trial& trial, MeasuredStage& measured, Stage& stage);
// Allows for a stage that rounding alone puts far off, or that is computed from such a stage. There, as in a softmax of
// huge scores, a single row may err by more than the copies show. A slight excess in a row or an element is then only a
// doubt.
void allow_for_heavy_tails(bool has_noisy_softmax, MeasuredStage& measured, Stage& stage);
// Allows for sequential summation, in which a port adds all the terms of a long sum one after another.
void allow_for_sequential_sum(const Trial& trial, MeasuredStage& measured, Stage& stage);

}  // namespace ulpscope
