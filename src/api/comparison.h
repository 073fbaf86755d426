#pragma once

// What `diff` and `check` share: the options of the rule, the pairing and the reports.

#include <vector>

#include "api/arguments.h"
#include "check/recorded/diff.h"
#include "verdict/report.h"

namespace ulpscope {

// Returns `own`, followed by the shared options.
std::vector<Option> with_comparison_options(std::vector<Option> own);

// Reads the files that the options name. The rule is InferredRule if none was given. Throws if two were, and counts
// --precision, which only `check` has, as one.
CompareOptions read_comparison_options(const Arguments& arguments);

// Adds to a report what the options ask for, and writes their files.
void write_reports(Report& report, const Arguments& arguments);

}  // namespace ulpscope
