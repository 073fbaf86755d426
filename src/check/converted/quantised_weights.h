#pragma once

#include <set>

#include "check/bound_model.h"
#include "check/converted/smooth_twin.h"
#include "check/weights/substitute.h"

namespace ulpscope {

struct QuantisedWeightFindings {
  WeightFindings findings;
  // The twin's constants that the reference has no copy of.
  std::set<ValueId> unplaced;
};

// Puts the twin's weights into the reference, as --weights would. The port declares the levels of each, so a weight is
// also tested against its levels. That test passes a bias in 32 bits, and names a wrong scale or zero point.
QuantisedWeightFindings take_quantised_weights(Bound<GraphModel>& reference, const SmoothTwin& twin,
                                               const PairingOptions& options);

}  // namespace ulpscope
