#pragma once

// What conversion did to the constants of a port.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "check/converted/segment.h"
#include "noise/random.h"
#include "pairing/graphs/partial_graph.h"

namespace ulpscope {

struct ChangedConstant {
  enum class How : uint8_t {
    // By one step at most. These have no kind and no description.
    rounded,
    // To the format's smallest number, from one that rounds to 0. Converters do that on purpose.
    raised,
    // To 0 from a number that is not. That is rounding, but not to an epsilon.
    vanished,
    infinite,
    // In any other way, as by compression.
    altered,
  };

  How how = How::altered;
  // The constant; or, if it is an attribute, the result of the node that has it.
  ValueId id = kNoValue;
  std::string_view attribute;
  // The model's values. If it has no such constant, a number far beyond the format's range stands in.
  Tensor original;
  // For Finding::kind.
  std::string_view kind;
  // A sentence, without its capital and its full stop.
  std::string description;

  // `effect` is a sentence.
  Finding finding(std::string_view effect) const;
};

// Returns the constants on a segment that met an end of their format's range. They are known by their own values, so
// the model need not have a counterpart.
std::vector<ChangedConstant> clamped_constants(const GraphRun& reference, const GraphRun& port, const Segment& segment,
                                               int64_t largest_size);

// Returns the constants that are further than one step from the model's constant of that size which is nearest, if that
// is nearer than `largest_gap`. This reads every weight of the segment.
std::vector<ChangedConstant> altered_constants(const GraphRun& reference, const GraphRun& port, const Segment& segment,
                                               double largest_gap);

// Returns the port's constants that are one of the model's, rounded. One that was folded from several is not found.
std::vector<ChangedConstant> rounded_constants(const GraphRun& reference, const GraphRun& port, const Segment& segment);

// The f16 constants that have zeros or subnormal numbers, with each of those moved one step at random: what they might
// have been before they were rounded or raised.
std::vector<ChangedConstant> dithered_constants(const GraphRun& port, const Segment& segment, Seed seed);

// Puts these constants back into a part of the port.
void restore_originals(PartialGraph& part, std::span<const ChangedConstant> constants);

}  // namespace ulpscope
