#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "explain/patterns/finders.h"
#include "verdict/policy.h"

namespace ulpscope::patterns {
namespace {

using Flags = std::vector<char>;

// A run of consecutive indices, with both ends included.
struct IndexRun {
  int64_t first;
  int64_t last;
};

std::vector<IndexRun> runs_of(const Flags& flags) {
  std::vector<IndexRun> runs;
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] == 0) continue;
    if (runs.empty() || runs.back().last != i - 1) runs.push_back({i, i});
    runs.back().last = i;
  }
  return runs;
}

// Returns a text such as "0-3, 7, 9-12".
std::string runs_text(const std::vector<IndexRun>& runs) {
  constexpr size_t kShown = 8;
  std::vector<std::string> parts;
  for (const auto& [first, last] : std::span(runs).first(std::min(runs.size(), kShown))) {
    parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(parts, ", ") + (runs.size() > kShown ? ", ..." : "");
}

// Whether the part that looks right holds values that could have been wrong.
bool is_informative(const ErrorSample& sample, FunctionRef<bool(const ErrorProbe&)> is_inside) {
  int64_t count = 0;
  int64_t informative = 0;
  for (const ErrorProbe& probe : sample.probes) {
    if (!is_inside(probe)) continue;
    ++count;
    informative += probe.is_informative() ? 1 : 0;
  }
  return 10 * informative >= count;
}

// Returns the variation of the values within the clean slices, divided by that within the bad slices. It is measured
// both in plain values and in expected errors, and the larger ratio counts. With too few probes, the result is 1.
double relative_variation(const ErrorSample& sample, const AxisProfile& axis, const Flags& bad) {
  constexpr int kLeastProbes = 8;
  struct Variation {
    double plain = 0;
    double scaled = 0;
    int count = 0;
  } clean, wrong;
  std::vector<const ErrorProbe*> last(bad.size());
  for (const ErrorProbe& probe : sample.probes) {
    if (!probe.is_finite() || probe.reference <= policy::kMaskLevel) continue;
    const size_t slice = probe.index / axis.stride % axis.extent % bad.size();
    const ErrorProbe* const before = std::exchange(last[slice], &probe);
    if (before == nullptr) continue;
    Variation& sums = bad[slice] != 0 ? wrong : clean;
    const double step = std::abs(probe.reference - before->reference);
    sums = {sums.plain + step, sums.scaled + step / std::max(probe.sigma, before->sigma), sums.count + 1};
  }
  if (std::min(clean.count, wrong.count) < kLeastProbes || wrong.plain == 0) return 1;
  return std::max(clean.plain / wrong.plain, clean.scaled / wrong.scaled) * wrong.count / clean.count;
}

// Whether the error is more than a port that is stored as f32 could owe to rounding in 16 bits on the way.
bool is_gross(const ErrorSample& sample) {
  return sample.statistics.relative_rms > policy::kBeyond16Bits || sample.statistics.non_finite_mismatches > 0;
}

// Returns the RMS z of the elements that are not outliers.
double calm_level(const ErrorSample& sample, const Profile& profile) {
  return std::sqrt(profile.sums.calm_squares / std::max<int64_t>(sample.reference.size() - profile.sums.above, 1));
}

// Rounding errors can have a long tail, as after a division, but then most outliers are only just above the limit.
bool outliers_stand_apart(const ErrorSample& sample, const Profile& profile) {
  const auto is_calm = [](const ErrorProbe& probe) {
    return std::abs(probe.port - probe.reference) <= policy::kMaxLimit * probe.sigma;
  };
  return profile.sums.above > 0 && 2 * profile.sums.far_above > profile.sums.above &&
         calm_level(sample, profile) <= policy::kRmsLimit &&
         (!is_float(sample.reference.format()) || is_informative(sample, is_calm));
}

// The indices of an axis whose errors are well above those of the others.
struct AxisSplit {
  Flags bad;
  double clean_level = 0;  // Both levels are an RMS z.
  double bad_level = 0;
};

std::optional<AxisSplit> split_at(const std::vector<double>& levels, double threshold, double gap) {
  AxisSplit split;
  std::vector<double> sorted = levels;
  std::ranges::sort(sorted);
  const size_t clean = std::ranges::upper_bound(sorted, threshold) - sorted.begin();
  if (clean == 0 || clean == sorted.size()) return std::nullopt;
  // Errors that grow smoothly along an axis have no gap. A tenth of each side may stray into it.
  const double high_clean = std::max(sorted[clean - 1 - clean / 10], 0.5);
  if (sorted[clean + (sorted.size() - clean) / 10] < gap * high_clean) return std::nullopt;
  for (const double level : levels) {
    split.bad.push_back(level > threshold ? 1 : 0);
    (level > threshold ? split.bad_level : split.clean_level) += level * level;
  }
  split.clean_level = std::sqrt(split.clean_level / clean);
  split.bad_level = std::sqrt(split.bad_level / (levels.size() - clean));
  return split;
}

std::optional<AxisSplit> split_axis(const ErrorSample& sample, const AxisProfile& axis) {
  const double slice = static_cast<double>(sample.reference.size()) / axis.squares.size();
  std::vector<double> levels = axis.squares;
  for (double& level : levels) level = std::sqrt(level / slice);
  // The limit for a slice falls with its size, from the limit for one element to the limit for a whole tensor.
  const double limit = policy::kRmsLimit + (policy::kMaxLimit - policy::kRmsLimit) / std::sqrt(slice);
  std::optional<AxisSplit> split = split_at(levels, limit, slice >= 16 ? 4 : 16);
  // Where even the best part is above rounding, another can still be far worse.
  if (!split && slice >= 16) {
    split = split_at(levels, std::max(8 * std::ranges::min(levels), limit), 16);
    // Unless the error is gross, a few slices may be better by luck.
    if (!split || (!is_gross(sample) && 4 * std::ranges::count(split->bad, 0) < std::ssize(levels)))
      return std::nullopt;
  }
  if (!split) return std::nullopt;

  // A small part can be right by luck: scattered elements, or the first row of causal attention, which is a copy.
  const int64_t clean = std::ranges::count(split->bad, 0);
  if ((clean == 1 && levels.size() > 2) || 10 * clean < std::ssize(levels)) {
    const bool is_far_above = is_gross(sample) && split->bad_level > policy::kMaxLimit;
    if (!is_far_above || slice < 16 || runs_of(split->bad).size() > 1) return std::nullopt;
  }
  // Trained networks have dead channels, which hardly depend on the input and so escape its errors.
  const double variation = relative_variation(sample, axis, split->bad);
  if (variation < 0.5 && variation * split->bad_level < 4 * std::max(split->clean_level, 0.5)) return std::nullopt;
  const auto is_clean = [&](const ErrorProbe& probe) {
    return split->bad[probe.index / axis.stride % axis.extent % std::ssize(levels)] == 0;
  };
  return is_informative(sample, is_clean) ? split : std::nullopt;
}

std::optional<Finding> describe_period(const AxisProfile& axis, const Flags& bad, const std::string& axis_name) {
  const int64_t length = std::ssize(bad);
  const int64_t count = std::ranges::count(bad, 1);
  for (int64_t period = 2; 2 * period <= length && period <= 4096; ++period) {
    const bool is_usual = period <= 16 || AxisProfile::kFold % period == 0;
    if (length % period != 0 && (axis.is_folded() || !is_usual)) continue;
    Flags residues(period);
    for (int64_t i = 0; i < length; ++i) residues[i % period] = static_cast<char>(residues[i % period] | bad[i]);
    int64_t covered = 0;
    for (int64_t i = 0; i < length; ++i) covered += residues[i % period];
    // A wrong element can be nearly right by chance, so a tenth may be missing.
    if (covered == length || 10 * count < 9 * covered) continue;
    return Finding{"period", fmt::format("a period of {} along {} (i % {} in {})", period, axis_name, period,
                                         runs_text(runs_of(residues)))};
  }
  return std::nullopt;
}

// The detail is a phrase that follows "confined to".
std::optional<Finding> describe_axis(const AxisProfile& axis, const Flags& bad, bool is_last) {
  const std::string name = axis.axis < 0 ? "the flat index" : fmt::format("axis {}", axis.axis);
  std::vector<IndexRun> runs = runs_of(bad);
  const int64_t count = std::ranges::count(bad, 1);
  if (runs.size() >= 2 && count >= 3) {
    if (auto period = describe_period(axis, bad, name)) return period;
  }
  if (axis.is_folded() || axis.axis < 0) return std::nullopt;

  const IndexRun span{runs.front().first, runs.back().last};
  const bool reaches_end = span.last == axis.extent - 1;
  if (10 * count >= 9 * (span.last - span.first + 1) && !(span.first == 0 && reaches_end)) {
    const bool is_tail = reaches_end && axis.extent > 4;
    return Finding{is_tail ? "tail" : "range", fmt::format("{} {} of {}{}", count == 1 ? "index" : "indices",
                                                           runs_text({span}), name, is_tail ? " (its tail)" : "")};
  }
  if (runs.size() == 2 && span.first == 0 && reaches_end && 2 * count <= axis.extent && axis.extent > 8) {
    return Finding{"border", fmt::format("the border of {} (indices {})", name, runs_text(runs))};
  }
  int64_t width = axis.extent;
  for (const IndexRun& run : runs) width = std::gcd(width, std::gcd(run.first, run.last + 1));
  if (width >= 8) {
    for (IndexRun& run : runs) run = {run.first / width, run.last / width};
    return Finding{"slices", fmt::format("the blocks or heads {} of width {} along {}", runs_text(runs), width, name)};
  }
  return Finding{
      "slices", fmt::format("the {} {} of {}", is_last ? "columns" : "rows, heads or channels", runs_text(runs), name)};
}

std::string level_text(double z) {
  if (z <= policy::kRmsLimit) return "at rounding level";
  // A z above 1e15 is no meaningful ratio. It comes from a NaN, or from an error where the reference allows none.
  return z > 1e15 ? "beyond measure" : ratio_text(z) + " times the expected rounding";
}

// Whether the bad slices owe their level to so few outliers each that the others can have escaped by chance.
bool could_be_scatter(const ErrorSample& sample, const Profile& profile, const Flags& bad) {
  const double slice = static_cast<double>(sample.reference.size()) / bad.size();
  return profile.sums.calm_squares < profile.sums.squares / 2 &&
         profile.sums.above < std::min(4.0, slice / 2) * std::ranges::count(bad, 1);
}

// Scattered outliers mark scattered slices of every axis, which says nothing. So sparse errors are reported as slices
// only if a single axis shows them.
std::optional<Finding> find_along_axes(const ErrorSample& sample, const Profile& profile, bool is_sparse) {
  std::string kind;
  std::vector<std::string> places;
  double bad_level = 0;
  double clean_level = 0;
  double bad_fraction = 1;
  for (const AxisProfile& axis : profile.axes) {
    if (axis.axis < 0 && !places.empty()) break;
    const std::optional<AxisSplit> split = split_axis(sample, axis);
    const auto place = split ? describe_axis(axis, split->bad, axis.stride == 1) : std::nullopt;
    if (!place || (place->kind == "slices" && could_be_scatter(sample, profile, split->bad))) continue;
    if (places.empty()) kind = place->kind;
    places.push_back(place->detail);
    bad_fraction *= static_cast<double>(std::ranges::count(split->bad, 1)) / split->bad.size();
    bad_level = std::max(bad_level, split->bad_level);
    clean_level = std::max(clean_level, split->clean_level);
  }
  if (places.empty() || (is_sparse && kind == "slices" && places.size() > 1)) return std::nullopt;
  // Among hundreds of trained channels, a few sum terms that cancel, and so err several times more than the rest.
  return Finding{kind,
                 fmt::format("The errors are confined to {}. There they are {}; the rest is {}.", join(places, " and "),
                             level_text(bad_level), level_text(clean_level)),
                 bad_level <= policy::kMaxLimit && bad_fraction < 0.1};
}

std::optional<Finding> find_flat_range(const ErrorSample& sample, const Profile& profile) {
  const int64_t size = sample.reference.size();
  const int64_t first = profile.first_outlier;
  const int64_t length = profile.last_outlier - first + 1;
  const int64_t row = Blocks(sample.reference.shape()).row_length();
  // Whole rows, or a part of one row, are better described by their axes.
  const bool follows_axes = (first % row == 0 && length % row == 0) || first / row == profile.last_outlier / row;
  const bool is_folded = std::ranges::any_of(profile.axes, [](const auto& a) { return a.axis >= 0 && a.is_folded(); });
  const bool leaves_enough = 10 * length <= 9 * size && size - length >= std::min<int64_t>(length, 8);
  if (length < 2 || !leaves_enough || 10 * profile.sums.above < 9 * length ||
      (follows_axes && row < size && !is_folded)) {
    return std::nullopt;
  }
  const bool is_tail = first + length == size;
  return Finding{is_tail ? "tail" : "range",
                 fmt::format("The errors are confined to {} {} elements, from the flat index {} at {}. The rest is at "
                             "rounding level.",
                             is_tail ? "a tail of" : "a range of", length, first,
                             shape_text(unravel(first, sample.reference.shape())))};
}

std::optional<Finding> find_border(const ErrorSample& sample, const Profile& profile) {
  for (const Plane& plane : profile.planes) {
    const int64_t width = plane.deepest_outlier + 1;
    if (plane.deepest_outlier > plane.max_depth()) continue;
    // Another padding spoils much of an edge at least. A few chance outliers often miss the middle of a small image.
    if (4 * profile.sums.above * std::max(plane.height, plane.width) < width * sample.reference.size()) continue;
    const double inner_fraction = (1 - 2.0 * width / plane.height) * (1 - 2.0 * width / plane.width);
    // A single edge is better described by its axis.
    if (profile.sums.above < 0.6 * (1 - inner_fraction) * sample.reference.size() &&
        std::ranges::any_of(
            profile.axes,
            [&](const AxisProfile& axis) {
              return (axis.axis == plane.axis || axis.axis == plane.second_axis) && split_axis(sample, axis);
            })) {
      continue;
    }
    return Finding{"border", fmt::format("The errors are confined to a border of width {} along the axes {} and {}, as "
                                         "from another padding. The rest is at rounding level.",
                                         width, plane.axis, plane.second_axis)};
  }
  return std::nullopt;
}

Finding describe_isolated(const ErrorSample& sample, const Profile& profile) {
  const std::string place = shape_text(unravel(profile.first_outlier, sample.reference.shape()));
  const std::string which = profile.sums.above == 1
                                ? "one element, at " + place
                                : fmt::format("{} isolated elements, the first at {}", profile.sums.above, place);
  return {"isolated", fmt::format("The errors are confined to {}. The rest is at rounding level.", which)};
}

}  // namespace

std::optional<Finding> find_unwritten(const ErrorSample& sample, const Profile& profile) {
  const kernels::RunSums& sums = profile.sums;
  if (sums.zeros == 0 || sums.zero_squares < 0.9 * sums.squares || 2 * sums.zeros < sums.above) return std::nullopt;
  // Half of all wrong bits are zeros, and a lone value can be on either side of a ReLU.
  if (sample.port.format() == Format::boolean || (sums.zeros < 4 && sums.far_above < sums.above)) return std::nullopt;
  const auto count = static_cast<double>(sample.reference.size());
  const double rest = sums.zeros == sums.above ? sums.calm_squares : sums.squares - sums.zero_squares;
  return Finding{"unwritten",
                 fmt::format("The port has zeros in {} of {} elements where the reference does not, as if they were "
                             "never written. {}",
                             sums.zeros, sample.reference.size(),
                             what_is_left(std::sqrt(sums.squares / count), std::sqrt(rest / count)))};
}

std::optional<Finding> find_region(const ErrorSample& sample, const Profile& profile) {
  constexpr int64_t kFew = 8;
  const int64_t size = sample.reference.size();
  const int64_t outliers = profile.sums.above;
  const bool stand_apart = outliers_stand_apart(sample, profile);
  if (stand_apart) {
    if (auto range = find_flat_range(sample, profile)) return range;
    const int64_t row = Blocks(sample.reference.shape()).row_length();
    if (outliers < std::min(kFew, std::max<int64_t>(row, 2)) && 3 * outliers <= size) {
      return describe_isolated(sample, profile);
    }
  }
  if (outliers >= kFew && calm_level(sample, profile) <= policy::kRmsLimit) {
    if (auto border = find_border(sample, profile)) return border;
  }
  // A few chance outliers would each make their row and their column look wrong.
  const bool is_sparse = outliers > 0 && profile.sums.calm_squares < profile.sums.squares / 2 && 100 * outliers <= size;
  if (stand_apart || !is_sparse || outliers >= kFew) {
    if (auto found = find_along_axes(sample, profile, is_sparse)) return found;
  }
  return is_sparse && stand_apart ? std::optional(describe_isolated(sample, profile)) : std::nullopt;
}

}  // namespace ulpscope::patterns
