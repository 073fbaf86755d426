#include "check/weights/damage.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "measure/sampling.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr int64_t kRunLength = 32;
// No scale serves more weights than ggml's largest block has.
constexpr int64_t kLongestGroup = 256;

struct RunErrors {
  double squared_errors = 0;
  double squared_weights = 0;
  // The sum of each error times its weight.
  double along = 0;
  // The RMS error over the largest weight that may share its scale.
  double by_scale = 0;

  void add(const RunErrors& other) {
    squared_errors += other.squared_errors;
    squared_weights += other.squared_weights;
    along += other.along;
  }
  bool loses(double fraction) const {
    return squared_errors > fraction * fraction * squared_weights && squared_weights > 0;
  }
  // ggml's search for an IQ3_S block now and then ends on the right codes with twice their scale.
  bool is_only_rescaled() const {
    const double gain = 1 + along / squared_weights;
    const double rest = squared_errors - along * along / squared_weights;
    return gain > 1 && gain < 3 && rest < std::pow(gain * policy::kLostRun / 2, 2) * squared_weights;
  }
};

struct LineErrors {
  RunErrors all;
  // The part of the squared errors that a gain and an offset for each run account for.
  double systematic = 0;
};

LineErrors errors_of_line(std::span<const float> model, std::span<const float> port, int64_t first, int64_t stride,
                          int64_t length) {
  LineErrors line;
  for (int64_t start = 0; start + kRunLength <= length; start += kRunLength) {
    RunErrors run;
    double sum = 0;
    for (int64_t i = first + start * stride; i < first + (start + kRunLength) * stride; i += stride) {
      const double weight = model[i];
      const double error = port[i] - weight;
      if (!std::isfinite(error)) continue;
      run.add({error * error, weight * weight, error * weight});
      sum += error;
    }
    line.all.add(run);
    line.systematic += sum * sum / kRunLength + (run.along == 0 ? 0 : run.along * run.along / run.squared_weights);
  }
  return line;
}

}  // namespace

std::optional<int64_t> find_biased_line(std::span<const float> model, std::span<const float> port, int64_t columns) {
  const int64_t rows = std::ssize(model) / columns;
  for (const bool are_columns : {false, true}) {
    const int64_t step = are_columns ? 1 : columns;
    std::vector<LineErrors> lines(are_columns ? columns : rows);
    std::vector<double> sizes;
    LineErrors whole;
    for (int64_t first = 0; LineErrors& line : lines) {
      line = errors_of_line(model, port, first, are_columns ? columns : 1, are_columns ? rows : columns);
      first += step;
      sizes.push_back(line.all.squared_errors);
      whole.all.add(line.all);
      whole.systematic += line.systematic;
    }
    const auto is_biased = [](const LineErrors& line) {
      return line.systematic > policy::kBiasedLine * line.all.squared_errors;
    };
    if (is_biased(whole)) return 0;
    // Weights far below a step all become zero, which is a bias too, but with errors below the usual ones.
    const double usual = median(sizes);
    for (int64_t i = 0; i < std::ssize(lines); ++i) {
      const RunErrors& all = lines[i].all;
      if (is_biased(lines[i]) && all.squared_errors > 2 * usual) return i * step;
      if (all.loses(policy::kLostLine) && all.squared_errors > std::pow(policy::kUnevenRun, 2) * usual) return i * step;
    }
  }
  return std::nullopt;
}

std::optional<int64_t> find_damage(std::span<const float> model, std::span<const float> port, MatrixLines lines) {
  const int64_t rows = std::ssize(model) / lines.columns;
  const int64_t length = lines.are_columns ? rows : lines.columns;
  const int64_t count = lines.are_columns ? lines.columns : rows;
  const int64_t places = (length + kRunLength - 1) / kRunLength;
  const auto index_of = [&](int64_t line, int64_t i) {
    return lines.are_columns ? i * lines.columns + line : line * length + i;
  };
  std::vector<RunErrors> runs(count * places);
  for (int64_t line = 0; line < count; ++line) {
    RunErrors whole;
    for (int64_t first = 0; first < length; first += kLongestGroup) {
      const int64_t end = std::min(first + kLongestGroup, length);
      double largest = 0;
      RunErrors worst;
      for (int64_t i = first; i < end; ++i) {
        const double weight = model[index_of(line, i)];
        const double error = port[index_of(line, i)] - weight;
        const RunErrors one{error * error, weight * weight, error * weight};
        if (!std::isfinite(one.squared_errors)) continue;
        largest = std::max(largest, std::abs(weight));
        // A quantiser may give up on one large weight that matters little, so the worst of each run is left out.
        RunErrors& run = runs[line * places + i / kRunLength];
        if (i % kRunLength == 0) worst = {};
        run.add(one.squared_errors > worst.squared_errors ? std::exchange(worst, one) : one);
        whole.add(one);
      }
      for (int64_t i = first; i < end && largest > 0; i += kRunLength) {
        RunErrors& run = runs[line * places + i / kRunLength];
        run.by_scale = std::sqrt(run.squared_errors / kRunLength) / largest;
      }
    }
    if (whole.loses(policy::kLostLine)) return index_of(line, 0);
  }
  std::vector<double> all(runs.size());
  std::ranges::transform(runs, all.begin(), &RunErrors::by_scale);
  const double usual = median(all);
  for (int64_t place = 0; place < places; ++place) {
    // An input that matters little takes large errors in every line.
    std::vector<double> here(count);
    int64_t lost = 0;
    for (int64_t line = 0; line < count; ++line) {
      here[line] = runs[line * places + place].by_scale;
      lost += runs[line * places + place].loses(policy::kLostLine) ? 1 : 0;
    }
    const double limit = policy::kUnevenRun * std::max(usual, median(here));
    for (int64_t line = 0; line < count; ++line) {
      const RunErrors& run = runs[line * places + place];
      if (run.loses(policy::kLostRun) && ((run.by_scale > limit && !run.is_only_rescaled()) || 2 * lost > count))
        return index_of(line, place * kRunLength);
    }
  }
  return std::nullopt;
}

}  // namespace ulpscope
