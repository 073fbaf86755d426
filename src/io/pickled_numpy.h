#pragma once

// NumPy's arrays and scalars in a pickle, as numpy/_core/multiarray and numeric.py reduce them.

#include <optional>
#include <vector>

#include "io/numpy_array.h"
#include "io/pickle.h"

namespace ulpscope {

struct PickledArray {
  NumpyLayout layout;
  // Bytes, or for an array of objects a list of them.
  const PickleValue* data = nullptr;
  // If it is not empty, the data is in the order of `layout.shape`, and the array has these axes of that.
  std::vector<int64_t> axes;
  bool is_scalar = false;
};

// Nothing if `call` makes something else.
std::optional<PickledArray> pickled_array(const PickleValue& call);

// A copy of a value that is bytes, in any protocol.
Bytes pickled_bytes(const PickleValue& value);

}  // namespace ulpscope
