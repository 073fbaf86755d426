#pragma once

#include <optional>

#include "check/ensemble.h"
#include "check/size_test.h"
#include "check/spread.h"
#include "compare/report.h"
#include "tensor/tensor.h"

namespace ulpscope {

// One dumped stage beside the values that correct ports would have.
struct Comparison {
  const Ensemble& value;
  // In the value's shape.
  Tensor port;
  // The rounding that the dumped values went through last.
  Grid grid;
  bool has_masks = false;
};

// What the size test of a floating-point stage leaves for the search for causes.
struct StageEvidence {
  Spread spread;
  Array port;  // As f64.
  SizeTest size;
  // The exact value, with the port's spelling of masked scores.
  Tensor reference;
};

// Sets the stage's statistics, noise, verdict and notes. There is no evidence for integers, or if the two are
// identical.
std::optional<StageEvidence> judge(const Comparison& comparison, Stage& stage);

// Repeats the size test with more noise allowed. The stage must have no NaN or infinity on one side alone.
void judge_again(Spread wider, StageEvidence& evidence, Stage& stage);

}  // namespace ulpscope
