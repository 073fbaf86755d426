#pragma once

// Each function that is given a Stage sets its statistics, evidence and notes afresh.

#include <optional>
#include <span>

#include "measure/printed.h"
#include "noise/ensemble.h"
#include "noise/measured_stage.h"
#include "verdict/report.h"

namespace ulpscope {

// One dumped stage beside the values that correct ports would have.
struct Comparison {
  const Ensemble& value;
  // In the value's shape.
  Tensor port;
  Printing printing;
  // The rounding that the dumped values went through last, before any printing.
  Grid grid;
  bool may_be_masked = false;
  // Whether every correct port has the very values, in a format that holds them.
  bool is_exact = false;
};

// For a floating-point stage. Nothing is left to search if the two are identical.
std::optional<MeasuredStage> measure_floats(const Comparison& comparison, Stage& stage);
// Repeats that with more noise allowed.
void measure_again(Spread wider, MeasuredStage& measured, Stage& stage);
// Records that the port's rounding is known, and that without it the port would have these values.
void take_out_rounding(const MeasuredStage& measured, const Array& values, Stage& stage);

// For whole numbers. One is right if it is exact, or lies within the range of the copies and of the `others`, which are
// the stage on other branches. Returns what the port was measured against: if the stage differs, that has the port's
// own way out of each tie, so that only wrong values show as errors.
Tensor measure_integers(const Comparison& comparison, std::span<const Array> others, Stage& stage);

}  // namespace ulpscope
