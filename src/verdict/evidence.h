#pragma once

// What measuring a port yields, as plain data. Nothing here is a verdict: `decide` alone makes one.

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

namespace ulpscope {

// The closest agreement that a comparison can claim if nothing speaks against it.
enum class Agreement : uint8_t { not_compared, identical, rounding, within_tolerance };

// Each fault proves that the port is wrong.
enum class Fault : uint8_t {
  shape,
  // A NaN or an infinity on one side alone.
  non_finite,
  // Values or bits that had to be equal are not.
  unequal,
  // The error is beyond a limit that the user stated.
  outside_limit,
  // The error is larger than any precision gives, or grows to that size from this stage.
  gross_error,
  // The errors have a pattern, and undoing it leaves rounding.
  pattern,
  // A change to the model fits the port better than the model does.
  cause,
  // Choices within reach of a tie go against the exact result further and more often than rounding makes them.
  biased_choices,
  // A kernel returned a coarser type than its stated precision.
  coarse_type,
  // A weight is neither a rounding nor a quantisation of the model's.
  weight,
  // A captured matrix instruction has operands that the model does not.
  stray_operands,
  // A kernel broke a rule of its device.
  kernel,
};

// Each doubt withholds a pass, but proves nothing.
enum class Doubt : uint8_t {
  not_compared,
  // The comparison could not have failed on these inputs.
  untestable,
  // Rounding alone can make values anything, and the port's are not finite.
  ill_conditioned,
  // A choice could have gone either way, and the port's values do not settle it.
  open_choice,
  // The error is above plain rounding, or uneven, and there is no model to derive a limit from.
  no_limit,
  unpaired,
  // The port's tensor may stand for another one.
  pairing,
  // One long chain of additions errs as much as the port does, but not in the same way.
  summation_order,
  // The port passes only in a precision that nobody stated.
  guessed_precision,
  // Each stage is within rounding, but the model magnifies that.
  magnified,
  // A weight may be quantised by a method that cannot be verified.
  weight,
  stray_operands,
  // Another device may give other values.
  device,
  // A quantiser of activations clips them, or its steps are too coarse for them.
  quantiser,
};

// A row or a column whose errors are too large, although the whole stage's are not.
struct BadLine {
  bool is_row = true;
  // Rows are numbered through the whole tensor, with its last long axis as the columns.
  int64_t index = 0;
  double rms_z = 0;
  double limit = 0;
};

// A gain or an offset that is within each element's noise, and far outside what rounding does to all of them together.
struct CoherentError {
  enum class Extent : uint8_t { tensor, row, column };

  Extent extent = Extent::tensor;
  // The row or column is numbered as in BadLine.
  int64_t index = 0;
  bool is_gain = true;
  // A gain of 1.02 is 0.02.
  double amount = 0;
  double limit = 0;
};

// Where the expected error of each element comes from.
enum class Expectation : uint8_t { walk, baseline, plain_rounding };

// How far the port is from the exact values. Every element counts, whatever rounding could do to it.
struct MeasuredError {
  // The error as a fraction of the values' size, in the whole stage and in its worst row.
  double of_size = 0;
  double of_row = 0;
  // The error as a fraction of the signal, which is how much the values vary.
  double of_signal = 0;
};

// The errors of a stage compared with those that rounding would give. z is an element's error over its expected error.
struct SizeTest {
  Expectation expectation = Expectation::walk;
  // The expected error as a relative RMS, like Statistics::relative_rms.
  double expected_error = 0;
  double rms_z = 0;
  double rms_z_limit = 0;
  // Whether the stage has few values, and an RMS z that is within its limit but that rounding seldom gives.
  bool is_unlikely = false;
  double max_z = 0;
  double max_z_limit = 0;
  std::optional<BadLine> bad_line;
  std::optional<CoherentError> coherent_error;

  MeasuredError error;
  // What is left of `error` once the port's own rounding is taken out, where that could be reproduced.
  MeasuredError unexplained;
  // The largest error, as a fraction of the values' size, that can be attributed to the port's precision.
  double ceiling = 0;

  // The expected error as a fraction of the signal.
  double expected_of_signal = 0;
  // Whether later stages were measured from earlier ones, as if this one had not been dumped.
  bool is_bypassed = false;
};

// The evidence on one stage, or pooled from several stages or cases.
struct Evidence {
  Agreement agreement = Agreement::not_compared;
  std::vector<SizeTest> sizes;
  std::set<Fault> faults;
  std::set<Doubt> doubts;

  void add(Fault fault) { faults.insert(fault); }
  void add(Doubt doubt) { doubts.insert(doubt); }
};

}  // namespace ulpscope
