#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "check/recorded/limits.h"
#include "tensor/trace.h"

namespace ulpscope {

// Passes only what is plainly rounding at the precision that the port's values show.
struct InferredRule {};

struct ExactRule {};

// |port - reference| <= atol + rtol * |reference| for every element, as in torch.testing.assert_close.
struct ToleranceRule {
  double rtol = 0;
  double atol = 0;
};

struct UlpRule {
  uint64_t steps = 0;
};

// Each row is a distribution, which must keep its winner.
struct ProbabilityRule {
  bool from_logits = false;
  double max_error = 0.02;
};

// The port may err about as much as a low-precision run of the reference does.
struct BaselineRule {
  Trace baseline;
};

struct LimitsRule {
  Limits limits;
};

using Rule = std::variant<InferredRule, ExactRule, ToleranceRule, UlpRule, ProbabilityRule, BaselineRule, LimitsRule>;

// Returns the text of Report::rule.
std::string describe(const Rule& rule);

}  // namespace ulpscope
