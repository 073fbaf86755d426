#pragma once

// What `diff` and `check` share: the options of the rule, the pairing and the reports.

#include <vector>

#include "cli/command.h"
#include "compare/diff.h"
#include "compare/report.h"

namespace ulpscope::cli {

// `own`, followed by the shared options.
std::vector<Option> with_comparison_options(std::vector<Option> own);

// Reads the files that the options name. The rule is InferredRule if none was given. Throws if two were, and counts
// --precision, which only `check` has, as one.
CompareOptions read_comparison_options(const Arguments& arguments);

// Writes the files that the options ask for, prints a concluded report, and returns the exit status.
int present(Report report, const Arguments& arguments);

}  // namespace ulpscope::cli
