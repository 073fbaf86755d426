#include "check/weights/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

#include "check/weights/damage.h"
#include "check/weights/levels.h"
#include "measure/statistics.h"
#include "numeric/convert.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr int64_t kShortestGroupedLine = 8;

std::vector<float> as_floats(const Tensor& tensor) {
  std::vector<float> values(tensor.size());
  tensor.read(0, values);
  return values;
}

bool rounds_to(std::span<const float> from, std::span<const float> to, Format format, RoundingMode mode) {
  constexpr size_t kChunk = 1 << 12;
  std::vector<float> rounded;
  for (size_t first = 0; first < from.size(); first += kChunk) {
    rounded.resize(std::min(kChunk, from.size() - first));
    round_array(from.subspan(first, rounded.size()), format, rounded, {.mode = mode});
    if (!std::ranges::equal(rounded, to.subspan(first, rounded.size()))) return false;
  }
  return true;
}

class WeightJudge {
 public:
  WeightJudge(const Tensor& model, const Tensor& port, Stage& stage, Calibration calibration)
      : shape_(model.shape()),
        model_(as_floats(model)),
        port_(as_floats(port)),
        stage_(stage),
        calibration_(calibration) {}

  // `own` is the format of the model's weight.
  void judge(Format own) {
    using enum Format;
    if (is_rounded_to({f16, bf16, tf32}, RoundingMode::nearest_even) ||
        is_rounded_to({f16, bf16, tf32}, RoundingMode::toward_zero)) {
      return;
    }
    if (rounds_to(port_, model_, own, RoundingMode::nearest_even)) {
      return note(fmt::format("The model's weight is it, rounded to {}.", name_of(own)));
    }
    // Any coarse rounding explains a gain that is all ones, or small weights that are all zeros.
    if (!(stage_.statistics->rms_error <= policy::kCoarsestWeight * deviation())) {
      return record(Fault::weight, "It keeps less of the model's weight than any useful quantisation would.");
    }
    if (!is_rounded_to({e4m3, e5m2, e4m3fnuz, e5m2fnuz}, RoundingMode::nearest_even)) judge_quantisation();
  }

 private:
  bool is_rounded_to(std::initializer_list<Format> formats, RoundingMode mode) {
    const auto* format = std::ranges::find_if(formats, [&](Format f) { return rounds_to(model_, port_, f, mode); });
    if (format == formats.end()) return false;
    note(fmt::format("It is the model's weight, {} to {}.", mode == RoundingMode::toward_zero ? "truncated" : "rounded",
                     name_of(*format)));
    return true;
  }

  double deviation() const {
    double sum = 0;
    double squares = 0;
    for (const double weight : model_) {
      sum += std::isfinite(weight) ? weight : 0;
      squares += std::isfinite(weight) ? weight * weight : 0;
    }
    const auto count = static_cast<double>(stage_.statistics->finite);
    return std::sqrt(squares / count - sum * sum / (count * count));
  }

  void judge_quantisation() {
    // A level is a code times an f16 scale, plus an f16 minimum, of weights that may have been f16: four roundings of
    // 2^-11. Levels that are stored as bf16 have two of 2^-8.
    const double slack = holds_all(Format::bf16, port_) ? 0x1p-7 : 0x1p-9;
    const LevelEvidence levels = best_levels(slack);
    if (const auto gain = unexplained_gain(levels.shows_levels() ? slack : 0)) {
      return record(Fault::weight, fmt::format("It is {:.4g} times the model's weight on average.", *gain));
    }
    if (levels.shows_levels() && levels.misplaced == 0) {
      return note("It is the model's weight, quantised to the nearest levels.");
    }
    if (!levels.shows_levels()) return judge_without_levels(levels);
    const std::string misplaced = fmt::format(
        "It is quantised, but not to the nearest level in at least {} of its values, such as {} at {} for "
        "the model's {}.",
        levels.misplaced, port_[levels.worst], shape_text(unravel(levels.worst, shape_)), model_[levels.worst]);
    // Under a method that takes the nearest level, a few weights far from theirs are damage.
    const bool is_calibrated = calibration_ != Calibration::none;
    const bool is_methodical = is_calibrated || 100 * levels.misplaced > std::ssize(model_);
    if (levels.broken_lines > 0 && !is_methodical) return record(Fault::weight, misplaced);
    if (const auto damaged = is_methodical ? find_damage(model_, port_, levels.lines) : std::nullopt) {
      return record(Fault::weight, fmt::format("It is quantised, but the weights from {} on have lost their values.",
                                               shape_text(unravel(*damaged, shape_))));
    }
    if (const auto line = calibration_ == Calibration::of_codes ? find_biased_line(model_, port_, levels.lines.columns)
                                                                : std::nullopt) {
      return record(Doubt::weight, fmt::format("It is quantised, but the errors in the row or column from {} on are "
                                               "those of a wrong scale, zero point or position.",
                                               shape_text(unravel(*line, shape_))));
    }
    const double error = stage_.statistics->rms_error;
    if (is_calibrated && error <= levels.usual_step && std::abs(mean_error()) <= error / 4) {
      return note(fmt::format(
          "It is the model's weight, quantised by a method that weighs its errors. They are even, and {:.2g} of a "
          "step in size. A checkpoint that differs by less than that would look the same.",
          error / levels.usual_step));
    }
    record(Doubt::weight, misplaced);
    stage_.notes.emplace_back("Clipping and methods such as GPTQ do that, and so does quantising another checkpoint.");
  }

  double mean_error() const {
    double sum = 0;
    for (size_t i = 0; i < model_.size(); ++i) sum += std::isfinite(model_[i]) ? port_[i] - model_[i] : 0;
    return sum / static_cast<double>(model_.size());
  }

  void note(std::string reason) { stage_.notes.push_back(std::move(reason)); }

  void record(auto fault_or_doubt, std::string reason) {
    stage_.evidence.add(fault_or_doubt);
    note(std::move(reason));
  }

  void judge_without_levels(const LevelEvidence& levels) {
    constexpr int64_t kFewPairs = 32;
    const Statistics& statistics = *stage_.statistics;
    // A quantiser moves nearly every weight, and each by little.
    if (levels.close_pairs < kFewPairs && levels.misplaced == 0 && statistics.relative_rms < policy::kFineWeight &&
        2 * statistics.unequal > statistics.count) {
      return record(Doubt::weight,
                    "It is close to the model's, but too few of its values are equal to show quantisation.");
    }
    const int64_t row = shape_.size() > 1 ? statistics.count / shape_[0] : 1;
    if (row > 1 && row < kShortestGroupedLine && 2 * statistics.unequal > statistics.count) {
      return record(Doubt::weight, "Its rows are too short to show whether each was quantised with its own scale.");
    }
    record(Fault::weight, "It is neither a rounding nor a quantisation of the model's weight.");
  }

  // The least-squares gain from the model to the port, if it is too far from 1. Levels that minimise the squared error
  // shrink the weights by that error's fraction of their energy, and clipping by up to a few times as much.
  std::optional<double> unexplained_gain(double slack) const {
    double energy = 0;
    double excess = 0;
    double variance = 0;
    for (size_t i = 0; i < model_.size(); ++i) {
      const double weight = model_[i];
      const double term = weight * (port_[i] - weight);
      if (!std::isfinite(term)) continue;
      energy += weight * weight;
      excess += term;
      variance += term * term;
    }
    const double lost = std::pow(stage_.statistics->relative_rms, 2);
    const double shrinkage = excess < 0 ? 3 * lost : std::min(1.5 * lost, policy::kLargestWeightGain);
    const double limit = slack + shrinkage + 6 * std::sqrt(variance) / energy;
    return std::abs(excess) / energy > limit ? std::optional(1 + excess / energy) : std::nullopt;
  }

  // Groups run along the inputs of a layer, which may be the last axis, the first, or all but the first or the last.
  std::vector<MatrixLines> possible_lines() const {
    const auto size = std::ssize(model_);
    Shape extents = shape_;
    std::erase(extents, 1);
    std::vector<MatrixLines> found;
    if (extents.size() > 1) found = {{size / extents.front()}, {extents.back(), true}};
    if (extents.size() > 2) found.push_back({extents.back()});
    std::erase_if(found, [&](MatrixLines lines) {
      return (lines.are_columns ? size / lines.columns : lines.columns) < kShortestGroupedLine;
    });
    if (found.empty()) found.push_back({size});
    return found;
  }

  LevelEvidence best_levels(double slack) const {
    const auto badness = [](const LevelEvidence& levels) {
      return std::tuple(!levels.shows_levels(), levels.misplaced, levels.broken_lines);
    };
    std::optional<LevelEvidence> best;
    for (const MatrixLines lines : possible_lines()) {
      const LevelEvidence levels = examine_levels(model_, port_, lines, slack);
      if (!best || badness(levels) < badness(*best)) best = levels;
      if (best->shows_levels() && best->misplaced == 0) break;
    }
    return *best;
  }

  Shape shape_;
  std::vector<float> model_;
  std::vector<float> port_;
  Stage& stage_;
  Calibration calibration_;
};

}  // namespace

void judge_weight(const Tensor& model, const Tensor& port, Stage& stage, Calibration calibration) {
  const Statistics& statistics = stage.statistics.emplace(measure(model, port));
  stage.evidence.agreement = statistics.unequal == 0 ? Agreement::identical : Agreement::rounding;
  if (statistics.unequal == 0) return;
  if (statistics.non_finite_mismatches > 0) {
    stage.evidence.add(Fault::non_finite);
    stage.notes.emplace_back("Only one side is finite. Did the weight overflow its format?");
  } else if (!is_float(port.format()) || !is_float(model.format())) {
    stage.evidence.add(Fault::weight);
    stage.notes.push_back(fmt::format("It holds {}, and the model's {}. Codes must be dequantised first.",
                                      name_of(port.format()), name_of(model.format())));
  } else if (!(statistics.relative_rms <= policy::kRecomputedWeight)) {
    WeightJudge(model, port, stage, calibration).judge(model.format());
  }
}

}  // namespace ulpscope
