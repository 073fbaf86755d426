#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "check/recorded/judges.h"
#include "measure/statistics.h"
#include "numeric/vector_math.h"

namespace ulpscope::rules {
namespace {

using ClassScores = std::vector<double>;

constexpr int64_t kMaxRowLength = 1 << 21;
constexpr size_t kTopK = 5;

// The number of rows whose argmax changed, and the first such row.
struct ArgmaxFlips {
  int64_t count = 0;
  int64_t row = 0;
  size_t reference_winner = 0;
  size_t port_winner = 0;
  double margin = 0;  // Between the two, in the reference.

  void append(const ArgmaxFlips& later) {
    const int64_t total = count + later.count;
    if (count == 0) *this = later;
    count = total;
  }
};

struct ProbabilityTally {
  int64_t invalid_rows = 0;
  double max_error = 0;
  double kl_sum = 0;
  double max_kl = 0;
  double overlap_sum = 0;
  ArgmaxFlips flips;
  ArgmaxFlips near_ties;

  void append(const ProbabilityTally& later) {
    invalid_rows += later.invalid_rows;
    max_error = std::max(max_error, later.max_error);
    kl_sum += later.kl_sum;
    max_kl = std::max(max_kl, later.max_kl);
    overlap_sum += later.overlap_sum;
    flips.append(later.flips);
    near_ties.append(later.near_ties);
  }
};

void apply_softmax(ClassScores& row) {
  const double top = largest(row);
  combine(Binary::subtract, {row.data()}, {&top, true}, std::span(row));
  map_function(Unary::exp, row, row.data());
  const double sum = std::accumulate(row.begin(), row.end(), 0.0);
  combine(Binary::divide, {row.data()}, {&sum, true}, std::span(row));
}

// Of equal values the first wins, as in NumPy and PyTorch.
std::vector<size_t> top_indices(const ClassScores& row) {
  std::vector<size_t> top;
  for (size_t i = 0; i < row.size(); ++i) {
    if (top.size() == kTopK && row[i] <= row[top.back()]) continue;
    if (top.size() == kTopK) top.pop_back();
    top.insert(std::ranges::find_if(top, [&](size_t other) { return row[i] > row[other]; }), i);
  }
  return top;
}

ProbabilityTally tally_row(const ClassScores& reference, const ClassScores& port, int64_t number,
                           double allowed_error) {
  ProbabilityTally tally;
  for (size_t i = 0; i < reference.size(); ++i) {
    if (!std::isfinite(reference[i]) || !std::isfinite(port[i])) return {.invalid_rows = 1};
    tally.max_error = std::max(tally.max_error, std::abs(port[i] - reference[i]));
    // A probability that underflowed would make the divergence infinite and say nothing.
    constexpr double kFloor = std::numeric_limits<float>::min();
    if (reference[i] > 0) tally.kl_sum += reference[i] * std::log(reference[i] / std::max(port[i], kFloor));
  }
  tally.max_kl = tally.kl_sum;
  const std::vector<size_t> expected = top_indices(reference);
  const std::vector<size_t> actual = top_indices(port);
  for (const size_t index : actual) tally.overlap_sum += static_cast<double>(std::ranges::count(expected, index));
  tally.overlap_sum /= expected.size();

  const double margin = reference[expected[0]] - reference[actual[0]];
  if (margin == 0) return tally;
  // In a flat distribution every margin is below the allowed error, so a near tie must be near in ratio too.
  const bool is_near = margin <= std::min(2 * allowed_error, reference[expected[0]] / 4);
  (is_near ? tally.near_ties : tally.flips) = {1, number, expected[0], actual[0], margin};
  return tally;
}

ProbabilityTally tally_rows(const Reconciled& pair, const ProbabilityRule& rule, int64_t length) {
  const int64_t rows = pair.reference.size() / length;
  const int64_t grain = (1 << 18) / length + 1;
  std::vector<ProbabilityTally> tasks((rows + grain - 1) / grain);
  parallel_for(rows, grain, [&](int64_t begin, int64_t end) {
    ClassScores reference(length);
    ClassScores port(length);
    for (int64_t row = begin; row < end; ++row) {
      pair.reference.read(row * length, reference);
      pair.port.read(row * length, port);
      if (rule.from_logits) {
        apply_softmax(reference);
        apply_softmax(port);
      } else if (std::ranges::any_of(reference, [](double value) { return value < -1e-3 || value > 1.01; })) {
        fail(
            "the reference has values outside [0, 1]. Use --logits for scores before a softmax, and --only to pick "
            "the stages that hold probabilities.");
      }
      tasks[begin / grain].append(tally_row(reference, port, row, rule.max_error));
    }
  });
  ProbabilityTally total;
  for (const ProbabilityTally& task : tasks) total.append(task);
  return total;
}

std::string describe(const ArgmaxFlips& flips, int64_t rows) {
  return fmt::format(
      "{} of {} rows. In row {}, the reference picks {} and the port {}, which trails it by {:.3g} in "
      "the reference.",
      flips.count, rows, flips.row, flips.reference_winner, flips.port_winner, flips.margin);
}

}  // namespace

void judge_probabilities(const Reconciled& pair, const ProbabilityRule& rule, Stage& stage) {
  const Statistics statistics = measure(pair.reference, pair.port);
  if (statistics.count == 0) {
    record_statistics(statistics, stage);
    return;
  }
  stage.statistics = statistics;
  const int64_t length = Blocks(pair.reference.shape()).row_length();
  require(length <= kMaxRowLength, "a row has {} classes, and the limit is {}. Is the shape right?", length,
          kMaxRowLength);
  require(length > 1 || !rule.from_logits, "the softmax of a single logit is always 1. Use --atol instead.");

  const ProbabilityTally tally = tally_rows(pair, rule, length);
  const int64_t rows = statistics.count / length;
  if (tally.invalid_rows > 0) {
    stage.evidence.add(Fault::non_finite);
    stage.notes.push_back(
        fmt::format("{} of {} rows are no distribution: they hold a NaN or an infinity.", tally.invalid_rows, rows));
    return;
  }
  const int64_t changed = tally.flips.count + tally.near_ties.count;
  stage.figures = {{"max_probability_error", tally.max_error},
                   {"argmax_agreement", static_cast<double>(rows - changed) / rows},
                   {"near_ties", static_cast<double>(tally.near_ties.count)},
                   {"mean_kl", tally.kl_sum / rows},
                   {"max_kl", tally.max_kl},
                   {"top_k", static_cast<double>(std::min<size_t>(kTopK, length))},
                   {"top_k_overlap", tally.overlap_sum / rows}};
  stage.notes.push_back(fmt::format(
      "The argmax agrees in {} of {} rows. Largest probability error {:.3g}, mean KL {:.2g}, top-{} overlap {:.4g}%.",
      rows - changed, rows, tally.max_error, tally.kl_sum / rows, std::min<size_t>(kTopK, length),
      100 * tally.overlap_sum / rows));
  if (tally.flips.count > 0)
    stage.patterns.push_back({"argmax", "The winner changed in " + describe(tally.flips, rows)});
  if (tally.near_ties.count > 0) {
    stage.patterns.push_back({"near_tie", "A near tie flipped in " + describe(tally.near_ties, rows)});
  }

  stage.evidence.agreement = statistics.unequal == 0 ? Agreement::identical : Agreement::within_tolerance;
  if (tally.flips.count > 0 || tally.max_error > rule.max_error) {
    stage.evidence.add(Fault::outside_limit);
  } else if (tally.near_ties.count > 0) {
    stage.doubt(Doubt::open_choice,
                "Rounding alone can flip a near tie. Use inputs with a clear winner, or judge the values with --atol.");
  }
}

}  // namespace ulpscope::rules
