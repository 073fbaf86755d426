#pragma once

// NumPy's arrays and scalars in a pickle, as numpy/_core/multiarray and numeric.py reduce them.

#include <optional>
#include <vector>

#include "io/numpy_array.h"
#include "io/pickle.h"

namespace ulpscope {

struct PickledArray {
  NumpyLayout layout;
  // The array's bytes, or the list of its items if it is an array of objects.
  const PickleValue* data = nullptr;
  // If this is not empty, the data is stored in the order of `layout.shape`, and the array is its transpose by these
  // axes.
  std::vector<int64_t> axes;
  bool is_scalar = false;
};

// Returns nothing unless `call` makes a NumPy array or scalar.
std::optional<PickledArray> pickled_array(const PickleValue& call);

// Copies a Python bytes object, however the pickle's protocol encodes it.
Bytes pickled_bytes(const PickleValue& value);

}  // namespace ulpscope
