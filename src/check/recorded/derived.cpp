#include <algorithm>
#include <climits>
#include <cmath>

#include "base/error.h"
#include "check/recorded/judges.h"
#include "explain/examine.h"
#include "measure/fields.h"
#include "measure/statistics.h"
#include "verdict/policy.h"

namespace ulpscope::rules {
namespace {

constexpr const char* kDeriveLimits =
    "To derive a limit, run `ulpscope check` with the model, or give a low-precision run of the reference as "
    "--baseline. To state one, use --rtol and --atol.";

SizeTest size_test_of(const ScoreSummary& scores, double expected_error, Expectation expectation) {
  return {.expectation = expectation,
          .expected_error = expected_error,
          .rms_z = scores.rms,
          .rms_z_limit = policy::kRmsLimit,
          .max_z = scores.max,
          .max_z_limit = policy::kMaxLimit};
}

bool is_within_limits(const ScoreSummary& scores) {
  return !exceeds_limits(size_test_of(scores, 0, Expectation::plain_rounding));
}

// The statistics of the values as they are, and the scores of what printing does not explain.
Measurement measure_unprinted(const Reconciled& pair, const ErrorScale& expected) {
  Measurement result = measure(pair.reference, pair.port, expected);
  if (pair.port_printing.digits > 0 || pair.reference_printing.digits > 0) {
    Tensor port = without_printing_error(pair.port, pair.port_printing, pair.reference);
    const Tensor reference = without_printing_error(pair.reference, pair.reference_printing, port);
    result.scores = measure(reference, port, expected).scores;
  }
  return result;
}

// Records the evidence of an error that is larger than plain rounding. The stage must have been examined for patterns.
void judge_unexplained(Stage& stage) {
  std::erase_if(stage.patterns, [](const Finding& pattern) { return pattern.is_faint; });
  // A reference of zeros may be what is left of terms that cancel. Their size is unknown, and is taken to be 1.
  const bool has_signal = std::isfinite(stage.statistics->relative_rms);
  const double error = has_signal ? stage.statistics->relative_rms : stage.statistics->rms_error;
  const bool is_gross = std::isfinite(error) && error > policy::kGrossError;
  if (is_gross) stage.evidence.add(Fault::gross_error);
  if (!stage.patterns.empty()) stage.evidence.add(Fault::pattern);
  if (is_gross && has_signal && stage.patterns.empty()) {
    stage.notes.push_back(
        fmt::format("The error is {:.3g}% of the signal, far more than rounding gives.", 100 * error));
  }
  if (!stage.differs()) stage.doubt(Doubt::no_limit, kDeriveLimits);
}

// Errors of the right size are rounding unless they are biased or gather in one place.
void judge_small_errors(const Reconciled& pair, const ScoreSummary& scores, const ExamineOptions& options,
                        Stage& stage) {
  if (scores.rms > policy::kLeastBias && find_bias(pair.reference, pair.port, *stage.statistics, *options.expected)) {
    stage.evidence.add(Fault::pattern);
  }
  if (passes(stage.verdict()) && scores.max <= policy::kLeastRegion) return;
  examine(pair.reference, pair.port, options, stage);
  if (!passes(stage.verdict())) return;
  if (stage.patterns.empty()) {
    stage.picture.reset();
  } else {
    stage.notes.emplace_back("The errors are small enough for rounding, but uneven.");
    stage.doubt(Doubt::no_limit, kDeriveLimits);
  }
}

// With no model there is no telling signal from offset, so errors are fractions of the values' size.
void record_size(SizeTest size, const Reconciled& pair, Format precision, Stage& stage) {
  const int digits = std::max(pair.port_printing.digits, pair.reference_printing.digits);
  const int printed_bits = static_cast<int>((std::max(digits, policy::kFewestPrintedDigits) - 1) * std::log2(10)) + 1;
  size.ceiling = policy::ceiling(std::min(info(precision).fraction_bits, digits > 0 ? printed_bits : INT_MAX));
  // A reference of zeros has no size, and an error there is within the limits only if it is next to nothing.
  const double relative = stage.statistics->relative_rms;
  size.error.of_size = std::isfinite(relative) ? relative : 0;
  size.error.of_signal = std::max(size.error.of_size, size.rms_z * size.expected_error);
  size.unexplained = size.error;
  size.expected_of_signal = size.expected_error;
  stage.evidence.sizes = {size};
  if (stage.verdict() != Verdict::undecided || !stage.next_step.empty()) return;
  stage.notes.push_back(fmt::format("The error is {:.2g}% of the values' size, which is too much for a pass.",
                                    100 * size.error.of_signal));
  stage.next_step = digits > 0 ? "Print more digits, or save the values in a binary file." : kDeriveLimits;
}

// The expected error of an element follows the largest values in its row and column, as that of a sum does. But a small
// field beside large ones may be no such sum, so it must be close by its own size too.
void doubt_small_fields(const Reconciled& pair, Format precision, Stage& stage) {
  const Tensor port = without_printing_error(pair.port, pair.port_printing, pair.reference);
  const Tensor reference = without_printing_error(pair.reference, pair.reference_printing, port);
  const double plain = policy::kFieldLimit * plain_rounding(precision);
  const auto field = worst_field(reference, port, {.in_tables = plain, .elsewhere = policy::kGrossError});
  if (!field) return;
  stage.notes.push_back(fmt::format("{} {} is small beside the others, and is off by {:.2g}% of its own size.",
                                    field->is_row ? "Row" : "Column", field->index, 100 * field->error));
  stage.doubt(Doubt::no_limit, kDeriveLimits);
}

// Judges whole numbers, and formats so coarse that a result is rounded to them once, from a far more accurate value.
void judge_codes(const Reconciled& pair, Format format, const ExamineOptions& options, Stage& stage) {
  const Statistics& statistics = *stage.statistics;
  const bool must_be_equal = !is_float(format) && !is_float(infer_precision(pair.reference, pair.port));
  const StepCounts steps = count_steps(pair.reference, pair.port, format);
  if (!must_be_equal || bytes_of(format) == 1) add_step_figures(steps, stage);
  const bool is_rounding = is_float(format)
                               ? steps.max <= 1 && steps.none >= policy::kLeastEqualCodes * statistics.count
                               : !must_be_equal && statistics.max_error <= policy::kHalfStep &&
                                     statistics.relative_rms <= policy::kQuantisedCeiling;
  if (is_rounding) return;
  examine(pair.reference, pair.port, options, stage);
  judge_unexplained(stage);
  if (must_be_equal) {
    stage.evidence.add(Fault::unequal);
    stage.notes.push_back(fmt::format("{} of {} whole numbers are unequal.", statistics.unequal, statistics.count));
  }
  if (stage.patterns.empty()) stage.next_step = "If a few steps are acceptable here, say how many with --ulp.";
}

void note_consistent_precision(const ScoreSummary& scores, Format precision, Stage& stage) {
  for (const Format format : {Format::f32, Format::f16, Format::bf16}) {
    const double factor = plain_rounding(precision) / plain_rounding(format);
    // Values on the grid of f16 prove that precision, so a larger error has grown and is no sign of bf16.
    if (factor >= 1 || precision == Format::f16 || !is_within_limits({scores.rms * factor, scores.max * factor}))
      continue;
    stage.notes.push_back(
        fmt::format("The error is consistent with {0}, not with {1}, but the port's values are not on "
                    "the grid of {0}.",
                    name_of(format), name_of(precision)));
    stage.next_step = fmt::format(
        "If the port computes in {0}, run `ulpscope check` with the model and --precision {0}, "
        "or give a run of the reference in {0} as --baseline.",
        name_of(format));
    return;
  }
  stage.notes.push_back(
      fmt::format("The error is more than plain {} rounding, and shows no pattern. Rounding through many layers can "
                  "grow this large, and so can a fault.",
                  name_of(precision)));
}

// The precision that the port is held to. Without statistics, samples stand in for them.
Format precision_to_hold(const Reconciled& pair, const Statistics* statistics) {
  const auto bits = [&](int Statistics::* side) {
    return statistics ? std::optional(statistics->*side) : std::nullopt;
  };
  const Format port = infer_precision(pair.port, pair.reference, bits(&Statistics::port_fraction_bits));
  // The sample showed only whole numbers, but an error shows that there are others.
  const bool has_fractions = statistics != nullptr && statistics->max_error != std::round(statistics->max_error);
  if (is_float(pair.port.format()) && !is_float(port) && has_fractions) return Format::f32;
  if (port != Format::f64) return port;
  // Text says how finely a value was printed, not how finely it was computed. An f32 reference shows no more than f32.
  const bool is_printed = pair.port_printing.digits > 0 || pair.reference_printing.digits > 0;
  const Format reference = infer_precision(pair.reference, pair.port, bits(&Statistics::reference_fraction_bits));
  return is_printed || reference != Format::f64 ? Format::f32 : port;
}

void judge_large_errors(const Reconciled& pair, const ScoreSummary& scores, Format precision, ExamineOptions options,
                        Stage& stage) {
  // Patterns are measured against the coarser side, since the reference's own rounding must not count as a pattern.
  // Also, a part of the port that is off its grid, such as a tail of garbage, must not hide that the rest is right.
  const Format reference = infer_precision(pair.reference, pair.port, stage.statistics->reference_fraction_bits);
  const Format coarsest = coarser(coarser(precision, precision_to_hold(pair, nullptr)), reference);
  if (coarsest != precision) options.expected = rounding_error_scale(pair.reference, coarsest);
  examine(pair.reference, pair.port, options, stage);
  judge_unexplained(stage);
  if (stage.verdict() != Verdict::undecided) return;
  note_consistent_precision(scores, precision, stage);
  if (coarser(precision, reference) != precision) {
    stage.next_step =
        fmt::format("The reference holds only {} values. Save it in f32, or swap the two sides.", name_of(reference));
  }
}

}  // namespace

void judge_inferred(const Reconciled& pair, bool picture, Stage& stage) {
  // A sample nearly always tells the precision, which saves a pass.
  const Format guess = precision_to_hold(pair, nullptr);
  ExamineOptions options{rounding_error_scale(pair.reference, guess), picture};
  auto [statistics, scores] = measure_unprinted(pair, *options.expected);
  if (record_statistics(statistics, stage)) {
    if (stage.differs()) examine(pair.reference, pair.port, options, stage);
    return;
  }
  const Format precision = precision_to_hold(pair, &statistics);
  stage.precision = name_of(precision);
  if (precision != guess) {
    options.expected = rounding_error_scale(pair.reference, precision);
    scores = measure_unprinted(pair, *options.expected).scores;
  }
  if (!is_float(precision) || info(precision).bits <= 8) return judge_codes(pair, precision, options, stage);

  if (!is_within_limits(scores)) {
    judge_large_errors(pair, scores, precision, options, stage);
  } else if (precision != Format::f32 || (pair.port_printing.digits == 0 && pair.reference_printing.digits == 0)) {
    // In f32, printing swamps any pattern that is this small.
    judge_small_errors(pair, scores, options, stage);
  }
  record_size(size_test_of(scores, plain_rounding(precision), Expectation::plain_rounding), pair, precision, stage);
  if (passes(stage.verdict())) doubt_small_fields(pair, precision, stage);
}

void judge_by_baseline(const Reconciled& pair, const NamedTensor* baseline, bool picture, Stage& stage) {
  const auto fall_back = [&](std::string_view reason) {
    judge_inferred(pair, picture, stage);
    if (stage.verdict() != Verdict::identical)
      stage.notes.push_back(fmt::format("{}, so it sets no allowance.", reason));
  };
  if (baseline == nullptr) return fall_back("The baseline lacks this stage");
  const Reconciled run = reconcile({.name = stage.name, .tensor = pair.reference}, *baseline);
  if (!run.shapes_agree()) return fall_back("The baseline has another shape");

  // Errors relative to the local size of the values, so that masks and outliers on either side set no allowance.
  const ErrorScale relative = ErrorScale::local(pair.reference, min_normal(Format::f32), 1);
  const Measurement allowance = measure(run.reference, run.port, relative);
  if (allowance.statistics.non_finite_mismatches > 0 || !(allowance.scores.rms <= policy::kGrossError)) {
    return fall_back("The baseline itself is far from the reference");
  }
  if (allowance.scores.rms <= plain_rounding(Format::f32)) return fall_back("The baseline is as good as f32");

  // The RMS of n errors is itself uncertain by about 1 / sqrt(n).
  const double expected_error = allowance.scores.rms * (1 + 3 / std::sqrt(allowance.statistics.finite));
  const ExamineOptions options{relative.scaled(expected_error), picture};
  const auto [statistics, scores] = measure_unprinted(pair, *options.expected);
  if (!record_statistics(statistics, stage)) {
    SizeTest size = size_test_of(scores, expected_error, Expectation::baseline);
    size.max_z_limit = std::max(size.max_z_limit, policy::kBaselineTail * allowance.scores.max / expected_error);
    // A baseline that is better than its format must not turn one rounded constant into a fault.
    const Format precision = infer_precision(run.port, run.reference, allowance.statistics.port_fraction_bits);
    const double least_bias =
        is_float(precision) ? std::max(expected_error, plain_rounding(precision)) : expected_error;
    if (!exceeds_limits(size) && find_bias(pair.reference, pair.port, statistics, relative.scaled(least_bias))) {
      stage.evidence.add(Fault::pattern);
    }
    record_size(size, pair, Format::bf16, stage);
    stage.figures = {{"baseline_relative_rms", allowance.statistics.relative_rms},
                     {"baseline_max_error", allowance.statistics.max_error}};
  }
  if (stage.differs()) examine(pair.reference, pair.port, options, stage);
}

}  // namespace ulpscope::rules
