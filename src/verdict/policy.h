#pragma once

// Every threshold that a verdict depends on. A derived one follows from the reason that is given, and a chosen one is a
// convention. A fitted one was set on the ports that are named, and is scored on other seeds of the scoreboards in
// benchmarks/scoreboard.

#include <cstdint>

namespace ulpscope::policy {

// The size test.

// Chosen. The chance that one test fails a correct stage. It is nominal: real errors are neither Gaussian nor
// independent.
inline constexpr double kFalseAlarmRate = 1e-6;
// Chosen. On fewer than kShortestLine values, the limits are wide, and an error that rounding makes with less than this
// chance withholds the pass.
inline constexpr double kUnlikelyRate = 3e-3;
// Derived. The least limit of the RMS z: a correct port may round four times as often as the graph shows.
inline constexpr double kRmsLimit = 2;
// Derived. The limit of a single z where the expected error is not sampled: Gaussian errors at the RMS limit reach it
// once in 5e8 elements.
inline constexpr double kMaxLimit = 12;
// Fitted on trained networks. The least limit of the RMS z of a line, which is one row or one column. Single lines
// stray further from the noise model than whole tensors do.
inline constexpr double kLineLimit = 4;
// Fitted on trained networks. A shorter row or column is left to the limit of a single z.
inline constexpr int64_t kShortestLine = 16;
// Fitted on trained networks. All copies can miss a rare event, so no element's variance counts as less than this
// fraction of the mean over its row or its column, whichever is smaller.
inline constexpr double kVarianceFloor = 1.0 / 16;
// Fitted on attention with scores in the hundreds, in bf16. Errors that are too large for a pass are not Gaussian, so a
// row or an element proves a fault only at this multiple of its limit. If the expected error alone is above
// kWeakestPass, every limit is multiplied by it once more.
inline constexpr double kHeavyTail = 2;

// What a pass must rule out.

// Fitted on the scoreboard, where gross faults were found in 96% of the trials with a bound below this fraction of the
// signal, and in 58% of those above it.
inline constexpr double kWeakestPass = 0.1;
// Derived. A relative RMS error that no precision excuses: e5m2, the coarsest in use, rounds to within an eighth.
inline constexpr double kGrossError = 0.3;
// Fitted on the scoreboards. The largest measured error that a pass may have, as a fraction of the values' size, by the
// fraction bits of the coarsest format on the way.
constexpr double ceiling(int fraction_bits) {
  if (fraction_bits > 10) return 1e-3;
  if (fraction_bits > 7) return 0.03;
  if (fraction_bits == 7) return 0.1;
  // Four bits err by a quarter each time. A port passes there only if an emulation reproduces it.
  return fraction_bits > 1 ? kGrossError : 1;
}
// Fitted on the scoreboards. The ceiling for values that went through a quantiser, or that are its codes.
inline constexpr double kQuantisedCeiling = 0.1;
// Fitted on the scoreboards. The error of a single row may be this many times the ceiling.
inline constexpr double kRowCeilings = 3;
// Chosen. An error is relative to its own element, but to no less than this fraction of the tensor's RMS. Smaller
// values, such as probabilities that underflow, do not matter to what reads the tensor.
inline constexpr double kSmallestScale = 1.0 / 8;
// Chosen. A stage with a larger fraction of NaNs on both sides tests too little.
inline constexpr double kMostNans = 0.9;
// Chosen. Fewer whole numbers than this, such as the classes of a small batch, may well all be equal.
inline constexpr int64_t kFewestConstant = 16;
// Chosen. A hidden step function with at least this many changed outcomes is taken to have overfitted the port. Fewer
// changes than there are copies are too rare for the copies to count them as noise.
inline constexpr int64_t kFewestFitted = 16;

// Coherent errors.

// Derived. Kernels round scales and sums that the graph does not show, so a gain of this many roundoffs is no fault.
inline constexpr double kHiddenRoundoffs = 1;
// Derived. Truncation and polynomial approximations err the same way throughout, by up to the expected error. Where a
// port may have them, and for any offset, a coherent error must amount to an RMS z of kLeastSystematicZ. A single line,
// whose values may all be alike and so err alike by the whole of a uniform rounding, must reach kLeastSystematicLineZ.
inline constexpr double kLeastSystematicZ = 1.25;
inline constexpr double kLeastSystematicLineZ = 2;
// Fitted on trained networks. A gain is tested only on values that vary by this many sigmas: below that, a saturating
// activation looks like one.
inline constexpr double kLeastResolution = 16;

// The noise model.

// Derived. A kink or a threshold this many sigmas away may be crossed by a port, although no copy crosses it: beyond
// lies 5e-7 of Student's t for 16 copies.
inline constexpr double kReach = 8;
// Chosen. Kernels split longer sums into blocks or lanes. A port that does not is recognised by emulation.
inline constexpr int64_t kLongestChain = 4096;
// Derived. A chain of f32 additions of at most this length stays within the noise of a sum, whatever its terms.
inline constexpr int64_t kShortestChain = 64;
// Chosen. Among fewer different values, all may fit a narrower format by chance: an f16 number is a bf16 one time in 8.
inline constexpr int64_t kFewestOnGrid = 8;
// Fitted on the scoreboard. A port whose RMS z stays below this computes in a finer precision than was stated.
inline constexpr double kFinerPrecisionZ = 1.0 / 50;

// Choices.

// Derived. A choice is open within the sigmas that its margin's error exceeds with this chance, over all the choices of
// a node. Few of them lie near a tie, and a crossing must have the right sign, so false alarms are far rarer.
inline constexpr double kOpenChoiceTail = 1e-4;
// Fitted on the scoreboard. The reach of an open choice, in sigmas, is never less than this, since a port may round
// more often than the graph shows.
inline constexpr double kLeastReach = 6;
// Derived. A choice is taken to have gone the other way if that lowers the sum of z squared by more than this and the
// square of its margin, which is the likelihood ratio of the two with a prior against flips of 2 sigmas.
inline constexpr double kLeastGain = 4;
// Fitted on the scoreboard. Flips that exceed the expected ones by one with a margin of this many sigmas withhold a
// pass.
inline constexpr double kUnlikelyMargin = 3.5;
// Chosen. A port that overturns more than this fraction of the choices that carry information tests nothing.
inline constexpr double kMostOverturned = 0.5;

// Causes.

// Derived. The standard errors by which a port must go towards a variant: beyond that lies 1e-5 of Student's t for 16
// copies.
inline constexpr double kSignificance = 6;
// Derived. A port is attributed to a variant only if it has gone more than this fraction of the distance from the model
// to the variant, and so is nearer to the variant.
inline constexpr double kLeastVariantFraction = 0.5;
// Fitted on the scoreboard. On a stage that passes, a port that has gone this multiple of the distance to a variant, or
// further, shows some other effect.
inline constexpr double kLargestVariantFraction = 1.5;
// Fitted on the scoreboard. Below this RMS, in sigmas, a variant may differ only by being evaluated in f32.
inline constexpr double kFaintestVariant = 0.02;
// Derived. An emulation reproduces a port if it leaves under this fraction of the squared error, and so halves the
// error. Operands near a tie round the other way in the port, so not all of it can be matched.
inline constexpr double kMostLeftByEmulation = 0.25;
// Derived. A port counts as run with no rounding if that leaves under this fraction of the squared error. No rounding
// of a constant comes so near.
inline constexpr double kMostLeftUnrounded = 1e-6;
// Chosen. A change that does not reproduce the port is named only if it leaves less than this fraction of the squared
// error.
inline constexpr double kMostLeftByPartialCause = 0.1;
// Chosen. A mutation that does not reproduce the port is named only if it leaves less than this fraction of the squared
// error. There are so many mutations that one may well resemble a gross fault.
inline constexpr double kMostLeftByPartialMutation = 0.01;
// Derived from rounding to f16. A changed constant matters if it moves an output by more than this many roundoffs.
inline constexpr double kHarmlessRoundoffs = 8;

// Two dumps with no model.

// Derived. Kernels sum in f32 and round to a narrower format a few times: a matrix product with rounded operands is off
// by 0.7 unit roundoffs. In f32 and f64 every addition rounds, and K in a row cost about 0.3 sqrt(K) units.
inline constexpr double kWideRoundoffs = 32;
// Derived. A gain that matters, or truncation, has an RMS z of at least kLeastBias. A wrong region has a largest z of
// at least kLeastRegion.
inline constexpr double kLeastBias = 0.4;
inline constexpr double kLeastRegion = 4;
// Derived. The fraction of 8-bit codes that must be equal: earlier rounding in bf16 moves one e4m3 code in 30.
inline constexpr double kLeastEqualCodes = 0.95;
// Derived. Half a step of a whole number, and a little for the rounding of the reference.
inline constexpr double kHalfStep = 0.501;
// Fitted on trained networks. Where a baseline's errors have a long tail, the port's may reach this many times as far.
inline constexpr double kBaselineTail = 4;
// Fitted on trained networks in 16 bits, where few stages err more than 3 times as much as every stage before them.
inline constexpr double kLeastJump = 4;
// Derived. Five unit roundoffs of bf16. A smaller error may only be that of a port that computes in 16 bits on the way.
inline constexpr double kBeyond16Bits = 0.02;
// Chosen. A tensor with no more rows or columns than this is a table of unlike fields, such as boxes beside scores.
inline constexpr int64_t kMostFields = 16;
// Fitted on trained networks. Against its own size, one field of such a table may err this many times as much as plain
// rounding.
inline constexpr double kFieldLimit = 4;
// Chosen. Fewer printed digits than this could hide a fault, so they excuse nothing.
inline constexpr int kFewestPrintedDigits = 4;

// A port's own weights.

// Derived. The relative RMS error of a few f32 operations, as in folding a norm into a weight.
inline constexpr double kRecomputedWeight = 1e-6;
// Derived. The largest error of a quantised weight, as a fraction of the weights' standard deviation. Three levels on
// normally distributed weights leave 0.44 to 0.52.
inline constexpr double kCoarsestWeight = 0.6;
// Derived. Eight bits leave less than this, and too few equal values in a short tensor to tell.
inline constexpr double kFineWeight = 0.02;
// Fitted on SmolLM2 under GPTQ and ten of ggml's types with an importance matrix, where a line keeps an error below
// 0.67 of its RMS. A line of zeros has 1. A run of 32 has lost its values if its error is above kLostRun of its RMS,
// and is also kUnevenRun times that of the usual run, relative to its scale. Sound runs stay under 3 times.
inline constexpr double kLostLine = 0.9;
inline constexpr double kLostRun = 0.7;
inline constexpr double kUnevenRun = 5;
// A line is biased if a gain and an offset for each run of 32 account for more than this fraction of its squared error.
// They account for 2/32 of independent errors, and for 12/13 of the errors of rounding with a zero point that is one
// off.
inline constexpr double kBiasedLine = 0.7;
// Fitted on SmolLM2 under GPTQ and ten of ggml's types. Among them IQ3_S enlarges the weights most, by 2%.
inline constexpr double kLargestWeightGain = 0.05;
// Chosen. The factors of a rescaling by channel lie between 1 / kLargestChannelFactor and kLargestChannelFactor, and
// the median deviation of their logarithms is at least kLeastChannelSpread.
inline constexpr double kLargestChannelFactor = 1000;
inline constexpr double kLeastChannelSpread = 0.02;

// A port's own quantisers.

// Derived. Clipping counts if it makes the outputs' error this many times that of the quantisers' rounding. A range
// that minimises the squared error clips less than it rounds.
inline constexpr double kClippingFactor = 2;
// Derived. Clipping does not count below the error of one 8-bit quantiser that spans 4 sigmas each way, which is 0.9%.
inline constexpr double kHarmlessClipping = 0.01;
// Derived. A code that is a step off at random fits some other scale or zero point about half the time, so this many
// in one group do so by chance less than once in 10,000 times.
inline constexpr int64_t kFewestCodes = 16;

// Masks.

// Derived. Ports write a masked score as -1e4, -65504, -3.4e38 or minus infinity, and bf16 rounds -1e4 to -9984.
inline constexpr double kMaskLevel = -8192;

}  // namespace ulpscope::policy
