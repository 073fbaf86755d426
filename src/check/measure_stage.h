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
struct StageComparison {
  const Ensemble& value;
  // The port's tensor, in the shape of `value`.
  Tensor port;
  Printing printing;
  // The rounding that the dumped values went through last, before any printing.
  Grid grid;
  bool may_be_masked = false;
  // Whether every correct port has exactly these values, in a format that holds them.
  bool is_exact = false;
};

// Measures a floating-point stage. Returns nothing if the two sides are identical, since no cause is then sought.
std::optional<MeasuredStage> measure_floats(const StageComparison& comparison, Stage& stage);
// Measures a floating-point stage again, against a wider spread.
void measure_again(Spread wider, MeasuredStage& measured, Stage& stage);
// Records that the port's rounding is known, and that without it the port would have these values.
void take_out_rounding(const MeasuredStage& measured, const Array& values, Stage& stage);

// Measures a stage of whole numbers. A value is right if it is exact, or lies within the range of the copies and of
// `others`, which hold the stage on other branches. Returns what the port was measured against. If the stage differs,
// that tensor has the port's own outcome of each tie, so that only wrong values show as errors.
Tensor measure_integers(const StageComparison& comparison, std::span<const Array> others, Stage& stage);

}  // namespace ulpscope
