#pragma once

#include "check/recorded/rule.h"
#include "pairing/pairing.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

struct CompareOptions {
  Rule rule;
  PairingOptions pairing;
  // Whether failing stages get an ErrorPicture.
  bool pictures = false;
};

// Measures each pair under the rule. The pairs' indices are those of the traces' entries. The traces' notes and files
// go into the report.
Report diff_traces(const Trace& reference, const Trace& port, const Pairing& pairing, const CompareOptions& options);

// Adds what was assumed about each of the report's stages to its guesses, with one line for stages that share a guess.
void add_guesses(const std::vector<std::vector<std::string>>& guesses_by_stage, Report& report);

}  // namespace ulpscope
