#pragma once

// What holds from the start of a command to its end, in every front end.

#include <string_view>

#include "api/arguments.h"
#include "base/function_ref.h"

namespace ulpscope {

// Runs `body` so that no output replaces a file that it has read, and so that the files of --junit and --html never
// show an earlier run, however this one ends.
void as_command(const Arguments& arguments, FunctionRef<void()> body);

// Puts an error in the files of --junit and --html, for a command that could not start.
void write_error_reports(const Arguments& arguments, std::string_view message);

}  // namespace ulpscope
