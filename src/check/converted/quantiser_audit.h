#pragma once

// The smooth twin leaves out what the quantisers do to the activations. The audit measures that loss on the real port.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/converted/smooth_twin.h"
#include "verdict/report.h"

namespace ulpscope {

// Something that is wrong with one quantiser.
struct QuantiserDefect {
  // The twin's value in the quantiser's place.
  ValueId real = kNoValue;
  Finding cause;
  // Whether it proves the port wrong, and does not just withhold a pass.
  bool is_gross = false;
  std::string next_step;
};

struct QuantiserAudit {
  std::vector<QuantiserDefect> defects;
  std::vector<std::string> notes;
  // A sentence on the quantiser whose steps are largest beside its values.
  std::string coarsest;
};

// `smooth_outputs` are the twin's. `cost_of_weights` is the error that quantising the weights alone gives the outputs.
QuantiserAudit audit_quantisers(const GraphRun& port, const AbsorbedClamps& clamps,
                                std::span<const ActivationQuantiser> quantisers, std::span<const Array> smooth_outputs,
                                double cost_of_weights);

// Measures an error in the same way as that of a stage. The arrays have one size, and are not empty.
MeasuredError error_between(const Array& exact, const Array& port);

// Returns the largest such error, of size or of signal, among two lists of outputs.
double worst_error(std::span<const Array> exact, std::span<const Array> port);

// Formats a fraction as a percentage with two digits.
std::string percent_text(double fraction);

}  // namespace ulpscope
