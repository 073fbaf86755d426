#pragma once

#include "noise/size_test.h"
#include "noise/spread.h"
#include "tensor/tensor.h"

namespace ulpscope {

// What the size test of a floating-point stage leaves for the search for causes.
struct MeasuredStage {
  Spread spread;
  Array port;  // As f64.
  // Empty unless the port was read from text: its values as they were printed, and the grid of their digits. `port`
  // then has only the errors that printing does not explain.
  Array printed;
  Grid printed_grid;
  SizeTest size;
  // The exact value, with the port's spelling of masked scores.
  Tensor reference;
};

}  // namespace ulpscope
