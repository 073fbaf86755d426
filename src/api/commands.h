#pragma once

// `check`, `diff` and `run` from their arguments. An option that is added here reaches every front end.

#include <vector>

#include "api/arguments.h"
#include "api/run.h"
#include "base/progress.h"
#include "verdict/report.h"

namespace ulpscope {

inline constexpr Option kModelArgument{
    "MODEL", "", "An .onnx file, an .mlpackage, a .toml launch file, or a built-in model as PREFIX:FILE.", true};
inline constexpr Option kSetOption{.names = "--set",
                                   .value = "KEY=VALUE",
                                   .help = "A parameter of a built-in model or a launch file.",
                                   .repeats = true};

// Adds the options that say what a model is run on.
void add_model_options(std::vector<Option>& options, bool takes_cases);

std::vector<Option> check_options();
std::vector<Option> diff_options();
// Returns the options of `run`, except for the file to write to.
std::vector<Option> run_options();

struct ReportOptions {
  // Whether the report may be rendered as HTML later, even without --html.
  bool pictures = false;
  // Receives the fraction of the work that is done. It may be empty.
  Progress progress;
};

// Runs `check`. This and the three functions below also write the files that their arguments ask for.
Report check_as_asked(const Arguments& arguments, const ReportOptions& options = {});
// Pools the reports of cases that were checked one by one.
Report pool_as_asked(std::vector<Report> cases, const Arguments& arguments);
Report pool_for_kernel_as_asked(std::vector<Report> cases, KernelCases kernel, std::optional<Finding> fault,
                                const Arguments& arguments);
Report diff_as_asked(const Arguments& arguments, const ReportOptions& options = {});

RunRequest run_request(const Arguments& arguments);

}  // namespace ulpscope
