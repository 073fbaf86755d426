#include "check/weights/levels.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/parallel.h"
#include "measure/sampling.h"

namespace ulpscope {
namespace {

constexpr int64_t kLevelBlock = 16;
// Methods that make up for one weight's error with the next stay within about this many steps.
constexpr double kFarthestCompensation = 3;
// A subnormal f16 scale errs by up to 2^-25, and a code multiplies that by up to 127.
constexpr double kSubnormalScaleError = 0x1p-18;

struct LevelledWeight {
  float level;
  float weight;
  int64_t index;

  double error() const { return std::abs(double{level} - weight); }
  bool operator<(const LevelledWeight& other) const {
    return level != other.level ? level < other.level : weight < other.weight;
  }
};

// A weight whose error is right only if the steps of its line are large enough.
struct SuspectWeight {
  double error = 0;
  int64_t index = 0;
  bool is_misrounded = false;
  bool is_clipped = false;
};

struct LineEvidence {
  int64_t close_pairs = 0;
  int64_t merged_pairs = 0;
  // The smallest gap between levels, in the block where that is largest. No step in the line is much larger.
  double step = 0;
  std::vector<SuspectWeight> suspects;
};

void count_pairs(std::span<const LevelledWeight> block, LineEvidence& line) {
  double smallest_gap = 0;
  for (size_t i = 1; i < block.size(); ++i) {
    const LevelledWeight& a = block[i - 1];
    const LevelledWeight& b = block[i];
    const double gap = double{b.level} - a.level;
    if (gap > 0 && (smallest_gap == 0 || gap < smallest_gap)) smallest_gap = gap;
    if (a.weight == b.weight || std::abs(double{b.weight} - a.weight) > std::max(a.error(), b.error())) continue;
    ++line.close_pairs;
    line.merged_pairs += gap == 0 ? 1 : 0;
  }
  line.step = std::max(line.step, smallest_gap);
}

// `block` is sorted by level.
void find_suspects(std::span<const LevelledWeight> block, double shift, LineEvidence& line) {
  const bool has_one_level = block.front().level == block.back().level;
  for (auto sample = block.begin(); sample != block.end(); ++sample) {
    const double error = sample->error();
    if (error <= shift) continue;
    // The next level on the side where the weight lies.
    const int direction = sample->weight > sample->level ? 1 : -1;
    auto next = sample - block.begin();
    while (next >= 0 && next < std::ssize(block) && block[next].level == sample->level) next += direction;
    const bool is_outermost = next < 0 || next == std::ssize(block);
    const bool is_misrounded =
        !is_outermost && error > std::abs(double{block[next].level} - sample->weight) + 2 * shift;
    // Beyond the outermost level there is none to compare with. Steps may grow with the weight, as fp8's and NF4's do.
    const bool is_far_out = is_outermost && (has_one_level || 2 * error > std::abs(sample->weight));
    if (!is_misrounded && (!is_far_out || error <= line.step)) continue;
    const bool is_clipped = is_outermost && !has_one_level && sample->level * static_cast<float>(direction) > 0;
    line.suspects.push_back({error, sample->index, is_misrounded, is_clipped});
  }
}

LineEvidence examine_line(std::span<LevelledWeight> samples, double slack) {
  LineEvidence line;
  double largest = 0;
  for (const LevelledWeight& sample : samples) largest = std::max<double>(largest, std::abs(sample.weight));
  const auto block_at = [&](size_t first) {
    return samples.subspan(first, std::min<size_t>(kLevelBlock, samples.size() - first));
  };
  for (size_t first = 0; first < samples.size(); first += kLevelBlock) {
    std::sort(block_at(first).begin(), block_at(first).end());
    count_pairs(block_at(first), line);
  }
  for (size_t first = 0; first < samples.size(); first += kLevelBlock) {
    find_suspects(block_at(first), slack * largest + kSubnormalScaleError, line);
  }
  return line;
}

LevelEvidence sum_up(std::span<const LineEvidence> lines) {
  // A line of small weights may come out all zero where one scale serves many lines.
  std::vector<double> steps;
  steps.reserve(lines.size());
  for (const LineEvidence& line : lines) steps.push_back(line.step);
  const double usual_step = median(steps);

  LevelEvidence total{.usual_step = usual_step};
  double worst_error = 0;
  for (const LineEvidence& line : lines) {
    total.close_pairs += line.close_pairs;
    total.merged_pairs += line.merged_pairs;
    const double step = std::max(line.step, usual_step);
    bool is_broken = false;
    for (const SuspectWeight& suspect : line.suspects) {
      if (!suspect.is_misrounded && suspect.error <= step) continue;
      ++total.misplaced;
      is_broken |= !suspect.is_clipped && suspect.error > kFarthestCompensation * step;
      if (suspect.error <= worst_error) continue;
      worst_error = suspect.error;
      total.worst = suspect.index;
    }
    total.broken_lines += is_broken ? 1 : 0;
  }
  return total;
}

}  // namespace

LevelEvidence examine_levels(std::span<const float> model, std::span<const float> port, MatrixLines lines,
                             double slack) {
  const int64_t rows = std::ssize(model) / lines.columns;
  const int64_t length = lines.are_columns ? rows : lines.columns;
  std::vector<LineEvidence> evidence(lines.are_columns ? lines.columns : rows);
  parallel_for(std::ssize(evidence), 16, [&](int64_t begin, int64_t end) {
    std::vector<LevelledWeight> samples;
    for (int64_t line = begin; line < end; ++line) {
      samples.clear();
      for (int64_t i = 0; i < length; ++i) {
        const int64_t index = lines.are_columns ? i * lines.columns + line : line * length + i;
        // The two sides agree on what is not finite, or they would not be here.
        if (std::isfinite(model[index]) && std::isfinite(port[index]))
          samples.push_back({port[index], model[index], index});
      }
      evidence[line] = examine_line(samples, slack);
    }
  });
  LevelEvidence total = sum_up(evidence);
  total.lines = lines;
  return total;
}

}  // namespace ulpscope
