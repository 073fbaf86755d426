#pragma once

#include "noise/size_test.h"
#include "noise/spread.h"
#include "tensor/tensor.h"

namespace ulpscope {

// What the size test of a floating-point stage leaves for the search for causes.
struct MeasuredStage {
  Spread spread;
  Array port;  // As f64.
  SizeTest size;
  // The exact value, with the port's spelling of masked scores.
  Tensor reference;
};

}  // namespace ulpscope
