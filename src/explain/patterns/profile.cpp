#include "explain/patterns/profile.h"

#include <algorithm>

#include "base/parallel.h"
#include "verdict/policy.h"

namespace ulpscope::patterns {
namespace {

using Scores = std::span<const double>;

// A fixed number of tasks keeps the sums reproducible and the memory bounded.
constexpr int64_t kMaxTasks = 16;
constexpr int64_t kFlatFold = 3 << 10;

bool is_outlier(double z) { return z > policy::kMaxLimit; }

Profile blank_profile(const Shape& shape, int64_t size) {
  Profile profile;
  const std::vector<int64_t> strides = row_major_strides(shape);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    profile.axes.push_back(
        {axis, shape[axis], strides[axis], std::vector<double>(std::min(shape[axis], AxisProfile::kFold))});
  }
  const size_t rank = profile.axes.size();
  for (size_t back = 1; back <= 2 && back < rank; ++back) {
    const size_t second = rank - back;
    const AxisProfile& rows = profile.axes[second - 1];
    const AxisProfile& columns = profile.axes[second];
    profile.planes.push_back({rows.axis, columns.axis, rows.extent, columns.extent, columns.stride});
  }
  if (rank != 1) profile.axes.push_back({-1, size, 1, std::vector<double>(std::min(size, kFlatFold))});
  return profile;
}

// Adds a run of scores that starts at `position` along an axis whose stride is 1. Returns the sum of their squares.
double add_along(AxisProfile& axis, int64_t position, Scores scores) {
  const size_t start = position % std::ssize(axis.squares);
  const size_t before_fold = std::min(scores.size(), axis.squares.size() - start);
  double sum = kernels::add_squares(scores.first(before_fold), &axis.squares[start]);
  if (before_fold < scores.size()) sum += kernels::add_squares(scores.subspan(before_fold), axis.squares.data());
  return sum;
}

void follow_depth(Plane& plane, int64_t first, Scores scores) {
  for (size_t i = 0; i < scores.size() && plane.deepest_outlier <= plane.max_depth(); ++i) {
    if (!is_outlier(scores[i])) continue;
    plane.deepest_outlier = std::max(plane.deepest_outlier, plane.depth(first + static_cast<int64_t>(i)));
  }
}

void append_sums(kernels::RunSums& sums, const kernels::RunSums& more) {
  sums = {sums.squares + more.squares, sums.calm_squares + more.calm_squares, sums.zero_squares + more.zero_squares,
          sums.above + more.above,     sums.far_above + more.far_above,       sums.zeros + more.zeros};
}

void add_block(const PairedBlock& block, Scores scores, int64_t row_length, Profile& profile) {
  const kernels::RunSums sums = kernels::sum_run(scores, block.port.data(), policy::kMaxLimit);
  if (sums.squares == 0) return;
  append_sums(profile.sums, sums);
  if (sums.above > 0) {
    if (profile.first_outlier < 0) {
      profile.first_outlier = block.first + (std::ranges::find_if(scores, is_outlier) - scores.begin());
    }
    profile.last_outlier = block.first + (scores.rend() - std::find_if(scores.rbegin(), scores.rend(), is_outlier)) - 1;
    for (Plane& plane : profile.planes) follow_depth(plane, block.first, scores);
  }

  std::span axes(profile.axes);
  if (axes.back().axis < 0) {
    add_along(axes.back(), block.first, scores);
    axes = axes.first(axes.size() - 1);
  }
  const size_t run = std::min<size_t>(row_length, scores.size());
  for (size_t done = 0; done < scores.size() && !axes.empty(); done += run) {
    const int64_t index = block.first + static_cast<int64_t>(done);
    const double sum = add_along(axes.back(), index % row_length, scores.subspan(done, run));
    for (AxisProfile& axis : axes.first(axes.size() - 1)) {
      axis.squares[index / axis.stride % axis.extent % AxisProfile::kFold] += sum;
    }
  }
}

void append(Profile& profile, const Profile& later) {
  append_sums(profile.sums, later.sums);
  if (profile.first_outlier < 0) profile.first_outlier = later.first_outlier;
  profile.last_outlier = std::max(profile.last_outlier, later.last_outlier);
  for (size_t axis = 0; axis < profile.axes.size(); ++axis) {
    std::vector<double>& squares = profile.axes[axis].squares;
    for (size_t i = 0; i < squares.size(); ++i) squares[i] += later.axes[axis].squares[i];
  }
  for (size_t i = 0; i < profile.planes.size(); ++i) {
    profile.planes[i].deepest_outlier = std::max(profile.planes[i].deepest_outlier, later.planes[i].deepest_outlier);
  }
}

}  // namespace

int64_t Plane::depth(int64_t index) const {
  const int64_t column = index / stride % width;
  const int64_t row = index / stride / width % height;
  return std::min({row, height - 1 - row, column, width - 1 - column});
}

// A border takes at most a quarter of each side, and is never wider than a large filter's reach.
int64_t Plane::max_depth() const { return std::min<int64_t>(std::min(height, width) / 4, 16) - 1; }

Profile profile_errors(const ErrorSample& sample) {
  const Blocks blocks(sample.reference.shape());
  const int64_t grain = std::max<int64_t>((blocks.count() + kMaxTasks - 1) / kMaxTasks, 256);
  std::vector<Profile> tasks((blocks.count() + grain - 1) / grain);
  parallel_for(blocks.count(), grain, [&](int64_t begin, int64_t end) {
    Profile own = blank_profile(sample.reference.shape(), sample.reference.size());
    sample.expected.score_blocks(
        sample.reference, sample.port, begin, end,
        [&](const PairedBlock& block, Scores scores) { add_block(block, scores, blocks.row_length(), own); });
    tasks[begin / grain] = std::move(own);
  });
  for (size_t task = 1; task < tasks.size(); ++task) append(tasks[0], tasks[task]);
  return std::move(tasks[0]);
}

}  // namespace ulpscope::patterns
