#pragma once

// A built-in model has parameters that its files do not record. A port may have been written for other values.

#include <span>
#include <string>

#include "api/check.h"

namespace ulpscope {

// If the first stage that differs has no cause, and passes under one of `settings`, makes that its cause. `port` is
// what the report judged.
void try_other_settings(CheckRequest request, std::span<const std::string> settings, const Trace& port, Report& report);

}  // namespace ulpscope
