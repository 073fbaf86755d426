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
    // The constant moved by one step at most. Such a change has no kind and no description.
    rounded,
    // A number that rounds to 0 became the format's smallest number. Converters do that on purpose.
    raised,
    // A number other than 0 became 0. That is ordinary rounding, but it defeats an epsilon.
    vanished,
    infinite,
    // The constant changed in any other way, as by compression.
    altered,
  };

  How how = How::altered;
  // The constant; or, if it is an attribute, the result of the node that has it.
  ValueId id = kNoValue;
  std::string_view attribute;
  // The model's values. If it has no such constant, a number far beyond the format's range stands in.
  Tensor original;
  // The kind of the Finding that reports this change.
  std::string_view kind;
  // A sentence, without its capital and its full stop.
  std::string description;

  // Returns the description as a Finding, followed by `effect`, which is a whole sentence.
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

// Returns the f16 constants that have zeros or subnormal numbers, with each such number moved one step at random. That
// is what they might have been before they were rounded or raised.
std::vector<ChangedConstant> dithered_constants(const GraphRun& port, const Segment& segment, Seed seed);

// Puts these constants back into a part of the port.
void restore_originals(PartialGraph& part, std::span<const ChangedConstant> constants);

}  // namespace ulpscope
