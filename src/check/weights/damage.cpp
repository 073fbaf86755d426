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
  bool loses(double share) const { return squared_errors > share * share * squared_weights && squared_weights > 0; }
  // ggml's search for an IQ3_S block now and then ends on the right codes with twice their scale.
  bool is_only_rescaled() const {
    const double gain = 1 + along / squared_weights;
    const double rest = squared_errors - along * along / squared_weights;
    return gain > 1 && gain < 3 && rest < std::pow(gain * policy::kLostRun / 2, 2) * squared_weights;
  }
};

}  // namespace

std::optional<int64_t> find_damage(std::span<const float> model, std::span<const float> port, Lines lines) {
  const int64_t rows = std::ssize(model) / lines.columns;
  const int64_t length = lines.run_down ? rows : lines.columns;
  const int64_t count = lines.run_down ? lines.columns : rows;
  const int64_t places = (length + kRunLength - 1) / kRunLength;
  const auto index_of = [&](int64_t line, int64_t i) {
    return lines.run_down ? i * lines.columns + line : line * length + i;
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
