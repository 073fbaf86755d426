#pragma once

// A built-in model has parameters that its files do not record. A port may have been written for other values.

#include <memory>
#include <span>
#include <string>

#include "base/function_ref.h"
#include "check/reference.h"

namespace ulpscope {

// Loads the model again, with one KEY=VALUE changed.
using ReferenceLoader = FunctionRef<std::unique_ptr<Reference>(const std::string&)>;

// If the first stage that differs has no cause, and passes under one of `settings`, makes that its cause. `port` is the
// dump that the report is about.
void try_other_settings(std::span<const std::string> settings, ReferenceLoader load, const Trace& port,
                        CheckOptions options, Report& report);

}  // namespace ulpscope
