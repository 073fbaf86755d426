#pragma once

// What a command prints once it has written a tensor file.

#include <string>

#include "base/json_writer.h"
#include "tensor/trace.h"

namespace ulpscope::cli {

void print_written(const Trace& trace, const std::string& path);

// Adds "output", "tensors" and "notes" to an open object.
void add_written(JsonWriter& json, const Trace& trace, const std::string& path);

// The whole result of a command that has nothing more to say, as text or as JSON.
void report_written(const Trace& trace, const std::string& path, bool as_json);

}  // namespace ulpscope::cli
