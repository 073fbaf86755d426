#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tensor/trace.h"

namespace ulpscope {

struct ValueSummary {
  // These describe the finite values, and are NaN if there are none.
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = std::numeric_limits<double>::quiet_NaN();
  double mean = std::numeric_limits<double>::quiet_NaN();
  int64_t zeros = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  // The narrowest of the usual formats that holds every value, if it is narrower than the stored one. It shows bf16
  // results that were widened before they were saved.
  std::optional<Format> fits;
};

// Reads the tensor once, in little memory.
ValueSummary summarise_values(const Tensor& tensor);

struct Inspection {
  Trace trace;
  // There is one summary for each entry. It is empty where the values were not read, or are bytes of no known format.
  std::vector<std::optional<ValueSummary>> summaries;
};

Inspection inspect_source(const std::string& source, bool read_values = true);

}  // namespace ulpscope
