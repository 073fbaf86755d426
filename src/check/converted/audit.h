#pragma once

// Each stage is judged from the port's own earlier values, so an error that is within rounding where it arises, and is
// only magnified later, does not show. The functions here follow such errors to the outputs.

#include <span>
#include <string>

#include "check/converted/constants.h"
#include "verdict/report.h"

namespace ulpscope {

// Constants up to this size are examined in every segment, and larger ones only in the segment of a stage that differs.
inline constexpr int64_t kLargestAudited = 4096;

// A constant that met an end of its format's range, and the port's name for the first stage that it goes into.
struct SuspectConstant {
  ChangedConstant constant;
  std::string stage;
};

// Fails the stage of the first suspect that moves an output, or else notes all the suspects as harmless. The `named`
// constants have their original values in every run.
void audit_constants(const GraphRun& reference, const GraphRun& port, std::span<const ChangedConstant> named,
                     std::span<const SuspectConstant> suspects, Report& report);

// Notes how far off the worst output is. A pass becomes undecided if that output is of no use, as when small squares
// underflow before a root.
void weigh_outputs(const GraphRun& reference, const GraphRun& port, const PairedRun& run, Report& report);

}  // namespace ulpscope
