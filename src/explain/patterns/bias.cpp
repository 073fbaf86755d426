#include <algorithm>
#include <bit>
#include <limits>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "explain/patterns/finders.h"
#include "explain/shrinkage.h"
#include "measure/grid.h"
#include "measure/sampling.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope::patterns {
namespace {

// Weighted sums for fitting error = (gain - 1) * reference + offset, where each weight is 1 / sigma^2. The reference is
// counted from the group's first value, so that a large mean does not cancel.
struct LineSums {
  double origin = 0;
  double w = 0, wx = 0, wxx = 0, we = 0, wxe = 0, wee = 0;
  int64_t count = 0;

  void add(const ErrorProbe& probe) {
    if (count == 0) origin = probe.reference;
    update(probe, 1);
  }

  LineSums without(const ErrorProbe& probe) const {
    LineSums rest = *this;
    rest.update(probe, -1);
    return rest;
  }

 private:
  void update(const ErrorProbe& probe, int sign) {
    const double weight = sign / (probe.sigma * probe.sigma);
    const double x = probe.reference - origin;
    const double error = probe.port - probe.reference;
    count += sign;
    w += weight;
    wx += weight * x;
    wxx += weight * x * x;
    we += weight * error;
    wxe += weight * x * error;
    wee += weight * error * error;
  }
};

struct BiasLine {
  double slope = 0;  // The slope is the gain minus 1.
  double offset = 0;
};

enum class LineTerms : uint8_t { gain, offset, both };

BiasLine fit_line(const LineSums& m, LineTerms terms) {
  if (m.count == 0 || !(m.w > 0)) return {};
  if (terms == LineTerms::offset) return {.offset = m.we / m.w};
  if (terms == LineTerms::gain) {
    const double squares = m.wxx + m.origin * (2 * m.wx + m.origin * m.w);
    return {.slope = squares > 0 ? (m.wxe + m.origin * m.we) / squares : 0};
  }
  const double variance = m.wxx - m.wx * m.wx / m.w;
  const double slope = variance > 0 ? (m.wxe - m.wx * m.we / m.w) / variance : 0;
  return {slope, (m.we - slope * m.wx) / m.w - slope * m.origin};
}

// A large gain scales the port's rounding too.
double noise_gain(const BiasLine& line) { return std::max(1.0, std::abs(1 + line.slope)); }

// Returns the sum of z squared that a line leaves in the probes that it was fitted to.
double squares_left(const LineSums& m, const BiasLine& line) {
  const double explained = line.slope * (m.wxe + m.origin * m.we) + line.offset * m.we;
  return (m.wee - explained) / (noise_gain(line) * noise_gain(line));
}

// No fit is named unless it cuts the RMS error by this factor, which is half of the variance.
constexpr double kLeastFactor = 1.4;
// A fit must cut the RMS error by this larger factor, unless it is a single line through many rows.
constexpr double kUsualFactor = 3;

// Probes with the same index / stride % extent share a line.
struct Grouping {
  std::string scope;  // The scope is empty if one line covers the whole tensor.
  int64_t stride;
  int64_t extent;
};

struct BiasFit {
  std::string scope;
  LineTerms terms;
  int64_t parameters;
  double residual;  // The RMS z that is left.
  BiasLine lowest;
  BiasLine highest;
};

void add_fits(const std::vector<ErrorProbe>& probes, const Grouping& grouping, double before,
              std::vector<BiasFit>& fits) {
  std::unordered_map<int64_t, size_t> numbers;
  std::vector<size_t> group_of;
  std::vector<LineSums> groups;
  int64_t run_end = 0;  // Probes are sorted by index. Those below this index are in the current group.
  size_t group_number = 0;
  for (const ErrorProbe& probe : probes) {
    if (probe.index >= run_end) {
      const int64_t run = probe.index / grouping.stride;
      run_end = (run + 1) * grouping.stride;
      group_number = numbers.try_emplace(run % grouping.extent, groups.size()).first->second;
      if (group_number == groups.size()) groups.emplace_back();
    }
    group_of.push_back(group_number);
    groups[group_number].add(probe);
  }
  if (groups.size() == 1 && !grouping.scope.empty()) return;
  for (const LineTerms terms : {LineTerms::gain, LineTerms::offset, LineTerms::both}) {
    const int64_t parameters = std::ssize(groups) * (terms == LineTerms::both ? 2 : 1);
    if (2 * parameters > std::ssize(probes)) continue;
    const BiasLine first = fit_line(groups[0], terms);
    BiasFit fit{grouping.scope, terms, parameters, 0, first, first};
    double left = 0;
    for (const LineSums& group : groups) {
      const BiasLine line = fit_line(group, terms);
      left += squares_left(group, line);
      fit.lowest = {std::min(fit.lowest.slope, line.slope), std::min(fit.lowest.offset, line.offset)};
      fit.highest = {std::max(fit.highest.slope, line.slope), std::max(fit.highest.offset, line.offset)};
    }
    // The costly leave-one-out test below can only give a larger residual, so a fit that fails here is dropped.
    if ((grouping.scope.empty() ? kLeastFactor : kUsualFactor) * std::sqrt(left / probes.size()) > before) continue;
    for (size_t i = 0; i < probes.size(); ++i) {
      // Each probe is predicted from the others alone. Otherwise one large error would explain itself.
      const ErrorProbe& probe = probes[i];
      const BiasLine line = fit_line(groups[group_of[i]].without(probe), terms);
      const double z =
          (probe.port - probe.reference - line.slope * probe.reference - line.offset) / probe.sigma / noise_gain(line);
      fit.residual += z * z;
    }
    fit.residual = std::sqrt(fit.residual / probes.size());
    fits.push_back(fit);
  }
}

std::vector<Grouping> groupings_of(const Shape& shape) {
  std::vector<Grouping> groupings = {{"", kMaxElements, 1}};
  if (std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; }) < 2) return groupings;
  groupings.push_back({"for each row", Blocks(shape).row_length(), kMaxElements});
  const std::vector<int64_t> strides = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    groupings.push_back({fmt::format("for each channel along axis {}", axis), strides[axis], shape[axis]});
  }
  return groupings;
}

// Whether the error is more than rounded or quantised weights give.
bool is_past_coarse_weights(const ErrorSample& sample) { return sample.statistics.relative_rms > 0.05; }

// Keeps only the first probe with each value of the reference.
std::vector<ErrorProbe> without_repeats(std::vector<ErrorProbe> probes) {
  std::vector<double> table(std::bit_ceil(2 * probes.size()), kNan);
  std::erase_if(probes, [&](const ErrorProbe& probe) {
    size_t slot = scramble(std::bit_cast<uint64_t>(probe.reference)) & (table.size() - 1);
    while (!std::isnan(table[slot]) && table[slot] != probe.reference) slot = (slot + 1) & (table.size() - 1);
    return std::exchange(table[slot], probe.reference) == probe.reference;
  });
  return probes;
}

std::vector<ErrorProbe> independent_probes(const ErrorSample& sample) {
  std::vector<ErrorProbe> probes = sample.probes;
  // Zeros that stay zeros fit any gain, and their weights would swamp the rest.
  std::erase_if(probes, [](const ErrorProbe& probe) {
    return !probe.is_finite() || (!probe.is_informative() && probe.port == probe.reference);
  });
  // Equal values round alike, so in a flat region rounding looks like a gain. If the error is small enough to be
  // rounding, each value counts once.
  return is_past_coarse_weights(sample) ? probes : without_repeats(std::move(probes));
}

std::string gain_text(double slope) {
  if (std::abs(1 + slope) < 1e-12) return "0";  // What is left is the fit's own rounding.
  if (slope == 0 || std::abs(slope) >= 1e-3) return fmt::format("{:.4g}", 1 + slope);
  return fmt::format("1 {} {:.2g}", slope > 0 ? '+' : '-', std::abs(slope));
}

Finding describe(const BiasFit& fit, double before) {
  const bool whole = fit.scope.empty();
  const std::string gain =
      whole ? "a gain of " + gain_text(fit.lowest.slope)
            : fmt::format("a gain from {} to {}", gain_text(fit.lowest.slope), gain_text(fit.highest.slope));
  const std::string offset =
      whole ? fmt::format("an offset of {:.4g}", fit.lowest.offset)
            : fmt::format("an offset from {:.3g} to {:.3g}", fit.lowest.offset, fit.highest.offset);
  const bool both = fit.terms == LineTerms::both;
  const bool is_gain = fit.terms == LineTerms::gain;
  return {both      ? "gain_and_offset"
          : is_gain ? "gain"
                    : "offset",
          fmt::format("The port is the reference with {}{}. {}",
                      both      ? gain + " and " + offset
                      : is_gain ? gain
                                : offset,
                      whole ? "" : ", one " + fit.scope, what_is_left(before, fit.residual))};
}

}  // namespace

std::optional<Finding> find_gain_or_offset(const ErrorSample& sample) {
  const std::vector<ErrorProbe> probes = independent_probes(sample);
  double squares = 0;
  double port_squares = 0;
  for (const ErrorProbe& probe : probes) {
    squares += std::pow((probe.port - probe.reference) / probe.sigma, 2);
    port_squares += std::pow(probe.port / probe.sigma, 2);
  }
  if (probes.size() < 3) return std::nullopt;
  const double port_size = std::sqrt(port_squares / probes.size());
  const double before = std::sqrt(squares / probes.size());
  const int64_t rows = sample.reference.size() / Blocks(sample.reference.shape()).row_length();

  // Norms and softmax give each row a gain of their own rounding, so lines for rows must explain more than rounding.
  std::vector<BiasFit> fits;
  for (const Grouping& grouping : groupings_of(sample.reference.shape())) {
    if (grouping.scope.empty() || before > policy::kRmsLimit) add_fits(probes, grouping, before, fits);
  }
  std::erase_if(fits, [&](const BiasFit& fit) {
    const int64_t freedom = std::ssize(probes) - fit.parameters;
    // One rounded constant is a gain of up to a unit roundoff, which scores 0.76 on Gaussian values.
    constexpr double kMinExplained = 0.85;
    // Over many rows, rounding has no common part, so it is enough that one line takes half of the variance.
    const bool is_common = fit.scope.empty() && rows >= 8 && freedom >= 256 && fit.residual <= policy::kRmsLimit;
    // The rounding of a channel's weights, times the mean of a smooth input, is largely an offset of that channel.
    const bool could_be_weights =
        !fit.scope.empty() && fit.residual > policy::kRmsLimit && !is_past_coarse_weights(sample);
    const double factor = is_common ? kLeastFactor : could_be_weights ? 8 : kUsualFactor;
    const bool could_be_chance = freedom < 8 && (fit.residual > policy::kRmsLimit || before < policy::kMaxLimit);
    return !(factor * fit.residual <= before) || could_be_chance ||
           only_shrinks(fit.residual, port_size, kLeastFactor) ||
           before * before - fit.residual * fit.residual < kMinExplained * kMinExplained;
  });

  // The fit with the fewest parameters is chosen, among those that do nearly as well as the best.
  double least = std::numeric_limits<double>::infinity();
  for (const BiasFit& fit : fits) least = std::min(least, fit.residual);
  const BiasFit* chosen = nullptr;
  for (const BiasFit& fit : fits) {
    if (fit.residual > std::max(1.5 * least, 1.0)) continue;
    if (chosen == nullptr || fit.parameters < chosen->parameters) chosen = &fit;
  }
  return chosen != nullptr ? std::optional(describe(*chosen, before)) : std::nullopt;
}

std::optional<Finding> find_truncation(const ErrorSample& sample) {
  const Format format = infer_precision(sample.port, sample.reference, sample.statistics.port_fraction_bits);
  // Matrix units truncate f32 sums by design.
  if (is_float(format) && info(format).bits >= 32) return std::nullopt;

  // The statistic is the number of steps toward zero from the nearest grid point. Equal values round alike, so each
  // counts once. Small values are left out, since their errors come from larger terms and span many steps.
  std::vector<ErrorProbe> probes = sample.probes;
  std::erase_if(probes, [](const ErrorProbe& probe) { return !probe.is_finite() || !probe.is_informative(); });
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const ErrorProbe& probe : without_repeats(std::move(probes))) {
    const double step = ulp(probe.reference, format);
    if (is_float(format) && step < probe.sigma / 2) continue;
    const double away = (probe.port - round_to(probe.reference, format, {.saturate = true})) / step;
    ++count;
    sum += probe.reference > 0 ? -away : away;
    squares += away * away;
  }
  const double mean = sum / count;
  const double variance = squares / count - mean * mean;
  // Truncation moves half of the values by one step: a mean of 1/2 and a variance of 1/4, plus that of other rounding.
  if (!(count >= 64 && mean > 0.35 && mean < 0.65 && variance < 1 && mean > 6 * std::sqrt(variance / count))) {
    return std::nullopt;
  }
  return Finding{"truncation",
                 fmt::format("The port's rounding to {} is biased toward zero, by {:.2f} of a step on average: it "
                             "truncates instead of rounding to nearest.",
                             is_float(format) ? name_of(format) : "whole numbers", mean)};
}

}  // namespace ulpscope::patterns
