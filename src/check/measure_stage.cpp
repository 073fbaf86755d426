#include "check/measure_stage.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "explain/next_step.h"
#include "measure/statistics.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

Array as_f64(const Tensor& tensor) { return Array::encoded(tensor, Element::f64).redeclared(Format::f64); }

// Resets the stage's statistics, evidence and notes. Returns whether the two sides are equal.
bool start_afresh(const Tensor& reference, const Tensor& port, Stage& stage) {
  stage.statistics = measure(reference, port);
  const bool is_equal = stage.statistics->unequal == 0;
  stage.evidence = {.agreement = is_equal ? Agreement::identical : Agreement::rounding};
  stage.notes.clear();
  return is_equal;
}

Tensor with_masks_of(const Spread& spread, std::span<const double> port) {
  Array reference = unshared(spread.exact_array(), Element::f64);
  for (int64_t i = 0; i < reference.size(); ++i) {
    if (spread.is_same_mask(i, port[i])) reference.set(i, port[i]);
  }
  return reference.to_tensor();
}

// A NaN or an infinity on one side alone is a fault, unless rounding alone can put one there or take it away.
void record_non_finite(const MeasuredStage& measured, Stage& stage) {
  const Spread& spread = measured.spread;
  int64_t unstable = 0;
  for (int64_t i = 0; i < measured.port.size(); ++i) {
    const double exact = spread.exact()[i];
    const double port = measured.port.at(i);
    const bool are_alike = exact == port || (std::isnan(exact) && std::isnan(port)) || spread.is_same_mask(i, port);
    if (are_alike || (std::isfinite(exact) && std::isfinite(port))) continue;
    const auto is_finite = [](double copy) { return std::isfinite(copy); };
    if (!(std::isfinite(exact) ? spread.is_unbounded(i) : std::ranges::any_of(spread.copies_at(i), is_finite)))
      return stage.evidence.add(Fault::non_finite);
    ++unstable;
  }
  if (unstable == 0) return;
  stage.evidence.add(Doubt::ill_conditioned);
  stage.notes.push_back(fmt::format(
      "{} of the values are finite on one side alone. They are ill-conditioned on these inputs: rounding can do that.",
      unstable));
}

std::string coherent_text(const CoherentError& error) {
  using enum CoherentError::Extent;
  const std::string where = error.extent == tensor
                                ? "The whole stage"
                                : fmt::format("{} {}", error.extent == row ? "Row" : "Column", error.index);
  return error.is_gain
             ? fmt::format("{} has a gain of {:+.2g}%; rounding explains {:.2g}%.", where, 100 * error.amount,
                           100 * error.limit)
             : fmt::format("{} has an offset of {:+.2g}; rounding explains {:.2g}.", where, error.amount, error.limit);
}

// Printing is one more rounding. It is taken out of z, but it is part of the measured error and of the bound.
WorstRow measure_printed_error(const MeasuredStage& measured, SizeTest& size) {
  Spread spread = measured.spread;
  std::vector<double> sigma(measured.printed.size());
  for (int64_t i = 0; i < std::ssize(sigma); ++i) sigma[i] = measured.printed_grid.step(measured.printed.at(i)) / 4;
  spread.widen(sigma);
  return measure_error(spread, measured.printed, size);
}

void record_size(MeasuredStage& measured, Stage& stage) {
  const Spread& spread = measured.spread;
  const Array& port = measured.port;
  SizeTest& size = measured.size = test_size(spread, port);
  if (!exceeds_limits(size)) size.coherent_error = find_coherent_error(spread, port);
  const Lineage& lineage = spread.ensemble().lineage;
  const int printed_bits = measured.printed ? measured.printed_grid.fraction_bits : lineage.fraction_bits;
  size.ceiling = policy::ceiling(
      std::min({lineage.fraction_bits, lineage.quantiser_bits, spread.grid().fraction_bits, printed_bits}));
  if (lineage.is_quantised) size.ceiling = std::max(size.ceiling, policy::kQuantisedCeiling);
  const WorstRow worst = measured.printed ? measure_printed_error(measured, size) : measure_error(spread, port, size);
  stage.evidence.sizes = {size};
  if (stage.statistics->non_finite_mismatches > 0) record_non_finite(measured, stage);

  if (const auto& line = size.bad_line) {
    stage.notes.push_back(fmt::format("{} {} alone is at {:.1f} times its expected error; the limit is {:.1f}.",
                                      line->is_row ? "Row" : "Column", line->index, line->rms_z, line->limit));
  }
  if (size.coherent_error) stage.notes.push_back(coherent_text(*size.coherent_error));
  if (stage.differs() || !exceeds_ceiling(size)) return;
  stage.notes.push_back(
      fmt::format("The error is {} of the values' size, and a pass in this precision allows {}%. Rounding can do that "
                  "here, because {} "
                  "of {} rows are ill-conditioned on these inputs{}; the worst is row {}.",
                  size.error.of_size < 1 ? fmt::format("{:.2g}%", 100 * size.error.of_size) : "more than all",
                  100 * size.ceiling, worst.rows_above_ceiling, measured.port.size() / spread.columns(),
                  measured.printed ? " or printed with too few digits" : "", worst.index));
}

// Two or three digits are too few for a pass, but what they alone can account for is no fault.
void doubt_few_digits(const StageComparison& comparison, const MeasuredStage& measured, Stage& stage) {
  const int digits = comparison.printing.digits;
  if (digits == 0 || digits >= policy::kFewestPrintedDigits || !stage.evidence.faults.empty()) return;
  const Array nearer = as_f64(without_printing_error(comparison.port, comparison.printing, measured.reference, 2));
  if (exceeds_limits(test_size(measured.spread, nearer))) return;
  stage.evidence.sizes.front().expectation = Expectation::plain_rounding;
  stage.doubt(Doubt::no_limit, kMoreDigits);
}

}  // namespace

std::optional<MeasuredStage> measure_floats(const StageComparison& comparison, Stage& stage) {
  const Tensor exact = comparison.value.exact.to_tensor();
  if (start_afresh(exact, comparison.port, stage)) return std::nullopt;
  MeasuredStage measured{.spread = Spread(comparison.value, comparison.grid, comparison.may_be_masked),
                         .port = as_f64(without_printing_error(comparison.port, comparison.printing, exact)),
                         .reference = exact};
  if (comparison.printing.digits > 0) {
    measured.printed = as_f64(comparison.port);
    measured.printed_grid =
        Grid::of_text(std::max(comparison.printing.digits, policy::kFewestPrintedDigits), comparison.printing.step);
  }
  if (measured.spread.has_masks()) {
    measured.reference = with_masks_of(measured.spread, measured.port.values<double>());
    stage.statistics = measure(measured.reference, comparison.port);
  }
  record_size(measured, stage);
  if (stage.differs()) doubt_few_digits(comparison, measured, stage);
  if (comparison.is_exact && stage.statistics->unequal > 0 && !stage.differs()) {
    stage.evidence.add(Fault::unequal);
    stage.notes.push_back(fmt::format("Nothing rounds on the way to this stage, but {} of its values are unequal.",
                                      stage.statistics->unequal));
  }
  return measured;
}

void measure_again(Spread wider, MeasuredStage& measured, Stage& stage) {
  measured.spread = std::move(wider);
  stage.evidence = {.agreement = Agreement::rounding};
  stage.notes.clear();
  record_size(measured, stage);
}

void take_out_rounding(const MeasuredStage& measured, const Array& values, Stage& stage) {
  SizeTest left = measured.size;
  measure_error(measured.spread, values, left);
  SizeTest& size = stage.evidence.sizes.front();
  if (left.error.of_signal < size.unexplained.of_signal) size.unexplained = left.error;
}

Tensor measure_integers(const StageComparison& comparison, std::span<const Array> others, Stage& stage) {
  const Array& exact = comparison.value.exact;
  if (start_afresh(exact.to_tensor(), comparison.port, stage)) return exact.to_tensor();
  std::vector<double> values = comparison.port.values();
  std::vector<int64_t> wrong;
  int64_t excused = 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] == exact.at(i)) continue;
    double least = exact.at(i);
    double most = least;
    for (const std::span<const Array> arrays : {std::span(comparison.value.copies), others}) {
      for (const Array& other : arrays) {
        least = std::min(least, other.at(i));
        most = std::max(most, other.at(i));
      }
    }
    const bool is_excused = least <= values[i] && values[i] <= most && values[i] == std::floor(values[i]);
    excused += is_excused ? 1 : 0;
    if (!is_excused) wrong.push_back(i);
  }
  // Integers that f64 cannot tell apart are unequal and yet neither wrong nor excused.
  if (excused < stage.statistics->unequal) stage.evidence.add(Fault::unequal);
  if (excused == 0 || wrong.empty()) return exact.to_tensor();
  for (const int64_t i : wrong) values[i] = exact.at(i);
  Tensor reference = Tensor::from_values(exact.declared(), exact.shape(), values);
  stage.statistics = measure(reference, comparison.port);
  return reference;
}

}  // namespace ulpscope
