#pragma once

// The stages of a run that overflowed or underflowed.

#include <span>

#include "api/run.h"
#include "base/json_writer.h"

namespace ulpscope::cli {

// Prints nothing if there are none.
void print_range_events(std::span<const RangeEvent> events);

// Adds "range_events" to an open object.
void add_range_events(JsonWriter& json, std::span<const RangeEvent> events);

}  // namespace ulpscope::cli
