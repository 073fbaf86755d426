#pragma once

#include "noise/size_test.h"
#include "noise/spread.h"
#include "tensor/tensor.h"

namespace ulpscope {

// What the size test of a floating-point stage leaves for the search for causes.
struct MeasuredStage {
  Spread spread;
  Array port;  // The port's values, as f64.
  // If the port was read from text, these are its values as they were printed, and the grid of their digits. Otherwise
  // `printed` is empty. For text, `port` has only the errors that printing does not explain.
  Array printed;
  Grid printed_grid;
  SizeTest size;
  // The exact value, except that masked scores have the values that the port uses for them.
  Tensor reference;
};

}  // namespace ulpscope
