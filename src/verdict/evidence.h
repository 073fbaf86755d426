#pragma once

// What measuring a port yields, as plain data. Nothing here is a verdict: `decide` alone makes one.

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

namespace ulpscope {

// The closest agreement that a comparison can claim if nothing speaks against it.
enum class Agreement : uint8_t { not_compared, identical, rounding, within_tolerance };

// Each proves that the port is wrong.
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
  // No rounding of the scores gives the port's choice.
  wrong_choice,
  // A weight is neither a rounding nor a quantisation of the model's.
  weight,
  // A captured matrix instruction has operands that the model does not.
  stray_operands,
  // A kernel broke a rule of its device.
  kernel,
};

// Each withholds a pass, and proves nothing.
enum class Doubt : uint8_t {
  not_compared,
  // The comparison could not have failed on these inputs.
  untestable,
  // Rounding alone can make the values anything.
  ill_conditioned,
  // A choice could have gone either way, and the port's values do not settle it.
  open_choice,
  // The error is above plain rounding, or uneven, and there is no model to derive a limit from.
  no_limit,
  unpaired,
  // The port's tensor may stand for another one.
  pairing,
  // The port passes only in a precision that nobody stated.
  guessed_precision,
  // Each stage is within rounding, but the model magnifies that.
  magnified,
  // A weight may be quantised by a method that cannot be verified.
  weight,
  stray_operands,
  // Another device may give other values.
  device,
};

// A row or a column whose errors are too large, although the whole stage's are not.
struct BadLine {
  bool is_row = true;
  // Rows are numbered through the whole tensor, with its last long axis as the columns.
  int64_t index = 0;
  double rms_z = 0;
  double limit = 0;
};

// Where the expected error of each element comes from.
enum class Expectation : uint8_t { walk, baseline, plain_rounding };

// The errors of a stage beside those that rounding would give. z is an element's error over its expected error.
struct SizeTest {
  Expectation expectation = Expectation::walk;
  // Relative RMS, like Statistics::relative_rms.
  double expected_error = 0;
  double rms_z = 0;
  double rms_z_limit = 0;
  double max_z = 0;
  double max_z_limit = 0;
  std::optional<BadLine> bad_line;
  // The typical size of the stage's variation, which `ruled_out` is a share of.
  double signal = 0;
  // A pass rules out errors above this share of the signal, spread over the tensor. 0 where no bound is known.
  double ruled_out = 0;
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
