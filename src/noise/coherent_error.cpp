// Finds gains and offsets. Each is fitted to the port's errors by least squares, and then to each copy's in the same
// way.

#include <algorithm>
#include <array>
#include <cmath>

#include "noise/size_test.h"
#include "verdict/distributions.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

using Extent = CoherentError::Extent;

// The normal equations of error = offset + gain x, with weights of 1 / sigma^2.
struct LineFit {
  double count = 0;
  double weights = 0;
  double x = 0;
  double xx = 0;
  double error = 0;
  double x_error = 0;
  // These two are not weighted.
  double squared_values = 0;
  double squared_sigmas = 0;

  void add(double value, double own_error, double sigma) {
    const double weight = 1 / (sigma * sigma);
    squared_values += value * value;
    squared_sigmas += sigma * sigma;
    count += 1;
    weights += weight;
    x += weight * value;
    xx += weight * value * value;
    error += weight * own_error;
    x_error += weight * value * own_error;
  }
  void add(const LineFit& other) {
    *this = {count + other.count,
             weights + other.weights,
             x + other.x,
             xx + other.xx,
             error + other.error,
             x_error + other.x_error,
             squared_values + other.squared_values,
             squared_sigmas + other.squared_sigmas};
  }

  // The inverse of the amount's variance, if the errors were independent.
  double information(bool is_gain) const { return is_gain ? xx - x * x / weights : weights; }
  double amount(bool is_gain) const { return (is_gain ? x_error - x * error / weights : error) / information(is_gain); }
};

// An exact zero has next to no sigma, and would outweigh all other elements.
void add_element(const Spread& spread, int64_t i, double value, LineFit& fit) {
  const double exact = spread.exact()[i];
  const double sigma = spread.sigma().values<double>()[i];
  if (exact == 0 || !std::isfinite(value - exact + sigma) || spread.is_masked(i)) return;
  fit.add(exact, value - exact, sigma);
}

struct CoherentCandidate {
  CoherentError error;
  // `t_limit` is the critical value of Student's t for this many rows or columns. `allowance` is the amount that
  // roundings hidden inside kernels may add.
  double t_limit = 0;
  double allowance = 0;
  // How far the amount exceeds the allowance, in standard errors of independent elements.
  double excess = 0;
};

void consider(const Spread& spread, const LineFit& fit, CoherentError error, double t_limit,
              std::vector<CoherentCandidate>& candidates) {
  // Where rounding swamps the values, its errors are not small enough to add up linearly.
  if (fit.count < policy::kShortestLine ||
      fit.squared_values < std::pow(policy::kLeastResolution, 2) * fit.squared_sigmas)
    return;
  const Lineage& lineage = spread.ensemble().lineage;
  const Grid grid{std::min(lineage.fraction_bits, spread.grid().fraction_bits)};
  for (const bool is_gain : {true, false}) {
    const double information = fit.information(is_gain);
    // This is the RMS z that a gain or an offset of 1 would cause.
    const double resolution = std::sqrt(information / fit.count);
    if (is_gain && !(resolution > policy::kLeastResolution)) continue;
    error.is_gain = is_gain;
    error.amount = fit.amount(is_gain);
    const bool is_line = error.extent != Extent::tensor;
    const double allowance = policy::kHiddenRoundoffs * grid.roundoff() *
                             (is_gain   ? 1
                              : is_line ? std::sqrt(fit.xx / fit.weights)
                                        : 0);
    const bool may_be_systematic =
        !is_gain || lineage.may_truncate || !(spread.grid().is_coarse() || Grid{lineage.quantiser_bits}.is_coarse());
    error.limit =
        may_be_systematic ? (is_line ? policy::kLeastSystematicLineZ : policy::kLeastSystematicZ) / resolution : 0;
    const double excess = (std::abs(error.amount) - allowance) * std::sqrt(information);
    if (excess > t_limit && std::abs(error.amount) > error.limit)
      candidates.push_back({error, t_limit, allowance, excess});
  }
}

// Calls visit(index) for the elements of the error's tensor, row or column. In a tensor or a row, it visits only every
// `stride`-th column.
template <typename Visit>
void for_each_in(const CoherentError& error, const Spread& spread, int64_t stride, const Visit& visit) {
  const int64_t columns = spread.columns();
  const bool is_row = error.extent == Extent::row;
  const bool is_column = error.extent == Extent::column;
  const int64_t rows = std::ssize(spread.exact()) / columns;
  for (int64_t row = is_row ? error.index : 0; row < (is_row ? error.index + 1 : rows); ++row) {
    if (is_column) visit(row * columns + error.index);
    for (int64_t column = 0; !is_column && column < columns; column += stride) visit(row * columns + column);
  }
}

// Returns the mean square of the gains or offsets that are fitted to the copies. If only some columns of the copies are
// kept, it is an overestimate.
double variance_in_copies(const CoherentError& error, const Spread& spread) {
  if (spread.kept_copies().empty()) return 0;
  // Where sigma is finite, so is every copy. The copies' fits therefore have all sums in common, except the two that
  // contain the errors.
  LineFit common;
  std::array<double, kCopies> errors{};
  std::array<double, kCopies> x_errors{};
  for_each_in(error, spread, spread.stride(), [&](int64_t i) {
    const double exact = spread.exact()[i];
    LineFit one;
    add_element(spread, i, exact, one);
    if (one.count == 0) return;
    common.add(one);
    const std::array<double, kCopies> values = spread.copies_at(i);
    for (int copy = 0; copy < kCopies; ++copy) {
      errors[copy] += one.weights * (values[copy] - exact);
      x_errors[copy] += one.x * (values[copy] - exact);
    }
  });
  double variance = 0;
  for (int copy = 0; copy < kCopies; ++copy) {
    common.error = errors[copy];
    common.x_error = x_errors[copy];
    variance += std::pow(common.amount(error.is_gain), 2) / kCopies;
  }
  return variance;
}

}  // namespace

double amount_in(const CoherentError& error, const Spread& spread, const Array& values) {
  LineFit fit;
  for_each_in(error, spread, 1, [&](int64_t i) { add_element(spread, i, values.at(i), fit); });
  return fit.amount(error.is_gain);
}

std::optional<CoherentError> find_coherent_error(const Spread& spread, const Array& port) {
  const int64_t columns = spread.columns();
  const int64_t rows = port.size() / columns;
  const bool tests_columns = rows >= policy::kShortestLine;
  std::vector<LineFit> of_rows(rows);
  std::vector<LineFit> of_columns(tests_columns ? columns : 0);
  const auto add_row = [&](int64_t row, std::span<const double> values, std::vector<LineFit>& part) {
    LineFit of_row;
    for (int64_t column = 0; column < columns; ++column) {
      LineFit one;
      add_element(spread, row * columns + column, values[column], one);
      of_row.add(one);
      if (tests_columns) part[column].add(one);
    }
    of_rows[row] = of_row;
  };
  for (const std::vector<LineFit>& part : sum_rows_in_parts(spread, port, of_columns, add_row)) {
    for (size_t column = 0; column < part.size(); ++column) of_columns[column].add(part[column]);
  }
  LineFit whole;
  for (const LineFit& fit : of_rows) whole.add(fit);

  std::vector<CoherentCandidate> candidates;
  const auto consider_all = [&](std::span<const LineFit> fits, Extent extent) {
    if (fits.empty() || (fits.size() == 1 && extent != Extent::tensor)) return;
    const double t_limit = t_two_sided_point(policy::kFalseAlarmRate / static_cast<double>(fits.size()), kCopies);
    for (int64_t i = 0; i < std::ssize(fits); ++i) consider(spread, fits[i], {extent, i}, t_limit, candidates);
  };
  consider_all({&whole, 1}, Extent::tensor);
  consider_all(of_rows, Extent::row);
  consider_all(of_columns, Extent::column);

  // Rounding errors are correlated, so the copies' own amounts decide. Fitting the copies costs a pass for each
  // candidate, so only the strongest few are tested.
  constexpr size_t kMostCandidates = 8;
  std::ranges::stable_sort(candidates, std::greater(), &CoherentCandidate::excess);
  candidates.resize(std::min(candidates.size(), kMostCandidates));
  for (CoherentCandidate& candidate : candidates) {
    const double variance = variance_in_copies(candidate.error, spread);
    candidate.error.limit =
        std::max(candidate.error.limit, candidate.allowance + candidate.t_limit * std::sqrt(variance));
    if (std::abs(candidate.error.amount) > candidate.error.limit) return candidate.error;
  }
  return std::nullopt;
}

}  // namespace ulpscope
