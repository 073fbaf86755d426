#pragma once

#include <optional>

#include "noise/ensemble.h"
#include "noise/history.h"
#include "noise/measured_stage.h"
#include "noise/size_test.h"
#include "noise/spread.h"
#include "tensor/tensor.h"
#include "verdict/report.h"

namespace ulpscope {

// One dumped stage beside the values that correct ports would have.
struct Comparison {
  ValueId id = kNoValue;
  const Ensemble& value;
  // In the value's shape.
  Tensor port;
  // The rounding that the dumped values went through last.
  Grid grid;
  bool has_masks = false;
};

// Each sets the stage's statistics, noise, verdict and notes.

// There is no evidence if the two are identical.
std::optional<MeasuredStage> judge_floats(const Comparison& comparison, Stage& stage);
// Returns what the port was measured against. If the stage differs, that has the port's own way out of each tie, so
// that only wrong values show as errors.
Tensor judge_integers(const Comparison& comparison, History& history, Stage& stage);

// Repeats the size test with more noise allowed. The stage must have no NaN or infinity on one side alone.
void judge_again(Spread wider, MeasuredStage& evidence, Stage& stage);

}  // namespace ulpscope
