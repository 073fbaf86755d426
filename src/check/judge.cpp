#include "check/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "noise/ranking.h"

namespace ulpscope {
namespace {

// Above this share of elements that no bound covers, a pass means too little.
constexpr double kMostUnbounded = 0.01;
constexpr double kMostOpenTies = 0.5;

// An integer is right if some copy chose it. A quantised value is right if it lies between those that the copies chose.
Choices judge_by_copies(const Ensemble& value, std::span<const double> dumped) {
  const bool is_ordered = info(value.exact.declared()).bits <= 16;
  Choices choices;
  for (int64_t i = 0; i < std::ssize(dumped); ++i) {
    double least = value.exact.at(i);
    double most = least;
    bool chosen = dumped[i] == least;
    for (const Array& copy : value.copies) {
      chosen |= dumped[i] == copy.at(i);
      least = std::min(least, copy.at(i));
      most = std::max(most, copy.at(i));
    }
    choices.open += least != most ? 1 : 0;
    chosen |= is_ordered && least <= dumped[i] && dumped[i] <= most;
    if (!chosen) choices.wrong.push_back(i);
  }
  choices.vague = choices.open;
  return choices;
}

// Sets the statistics, and the verdict too if they leave no doubt.
bool is_evident(const Comparison& comparison, Stage& stage) {
  stage.statistics = measure(comparison.value.exact.to_tensor(), comparison.port);
  const auto evident = comparison.port.size() == 0 ? Verdict::identical : evident_verdict(*stage.statistics);
  if (!evident || (evident != Verdict::identical && comparison.value.exact.is_float())) return false;
  stage.verdict = *evident;
  return true;
}

Tensor with_masks_of(const Spread& spread, std::span<const double> port) {
  Array reference = unshared(spread.ensemble().exact, Element::f64);
  const auto values = reference.writable<double>();
  for (size_t i = 0; i < values.size(); ++i) {
    if (spread.is_masked(values[i]) && spread.is_masked(port[i])) values[i] = port[i];
  }
  return reference.to_tensor();
}

// The bound allows for a port that rounds as much as any correct one may. One whose whole error is far smaller than
// that has no room for such a fault, so it is held to what it shows, with the same margin and down to a third of the
// bound.
bool is_too_weak(const Noise& noise) {
  const double shown = noise.rms_z * (1 + noise.rms_z_limit) / (noise.rms_z + noise.rms_z_limit);
  return noise.ruled_out * std::clamp(shown, 1.0 / 3, 1.0) > kWeakestPass;
}

void conclude_from_size(const StageEvidence& evidence, Stage& stage) {
  const SizeTest& size = evidence.size;
  stage.verdict = size.differs() ? Verdict::differs : Verdict::rounding;
  if (const auto& line = size.bad_line) {
    stage.notes.push_back(fmt::format("{} {} alone is at {:.1f} times its expected error; the limit is {:.1f}.",
                                      line->is_row ? "Row" : "Column", line->index, line->rms_z, line->limit));
  }
  const int64_t unbounded = evidence.spread.unbounded_count();
  if (unbounded > 0) {
    stage.notes.push_back(fmt::format(
        "Rounding alone can make {} of the values infinite or NaN, so no limit holds for them.", unbounded));
  }
  const bool is_weak = is_too_weak(size.noise) ||
                       static_cast<double>(unbounded) > kMostUnbounded * static_cast<double>(evidence.port.size());
  if (is_weak && !size.differs()) stage.verdict = Verdict::undecided;
}

}  // namespace

void judge_again(Spread wider, StageEvidence& evidence, Stage& stage) {
  evidence.spread = std::move(wider);
  evidence.size = test_size(evidence.spread, evidence.port.values<double>());
  stage.noise = evidence.size.noise;
  stage.notes.clear();
  conclude_from_size(evidence, stage);
}

Tensor judge_integers(const Comparison& comparison, History& history, Stage& stage) {
  const Array& exact = comparison.value.exact;
  if (is_evident(comparison, stage)) return exact.to_tensor();
  std::vector<double> values = comparison.port.values();
  const std::optional<Choices> ranked = judge_ranking(history, comparison.id, comparison.value, values);
  const auto [open, vague, wrong] = ranked ? *ranked : judge_by_copies(comparison.value, values);
  // Without any tie, the stage is here because it is unequal. That holds for integers that f64 cannot tell apart, too.
  stage.verdict = !wrong.empty() || open == 0 ? Verdict::differs : Verdict::rounding;
  if (open > 0) stage.noise = Noise{.open_ties = open};
  if (wrong.empty() && static_cast<double>(vague) > kMostOpenTies * static_cast<double>(values.size())) {
    stage.verdict = Verdict::undecided;
    stage.next_step = "Most of these decisions are within the noise of a tie. Dump the values that they are made on.";
  }
  if (open == 0 || wrong.empty()) return exact.to_tensor();

  stage.notes.push_back(fmt::format("No tie or near tie explains {} of the values, the first at {}.", wrong.size(),
                                    shape_text(unravel(wrong.front(), exact.shape()))));
  for (const int64_t i : wrong) values[i] = exact.at(i);
  Tensor reference = Tensor::from_values(exact.declared(), exact.shape(), values);
  stage.statistics = measure(reference, comparison.port);
  return reference;
}

std::optional<StageEvidence> judge_floats(const Comparison& comparison, Stage& stage) {
  if (is_evident(comparison, stage)) return std::nullopt;
  const Ensemble& value = comparison.value;
  const Tensor& port = comparison.port;
  StageEvidence evidence{.spread = Spread(value, comparison.grid, comparison.has_masks),
                         .port = Array(Element::f64, Format::f64, port.shape()),
                         .reference = value.exact.to_tensor()};
  port.read(0, evidence.port.writable<double>());
  if (comparison.has_masks) {
    evidence.reference = with_masks_of(evidence.spread, evidence.port.values<double>());
    stage.statistics = measure(evidence.reference, port);
  }
  evidence.size = test_size(evidence.spread, evidence.port.values<double>());
  stage.noise = evidence.size.noise;
  conclude_from_size(evidence, stage);
  if (stage.statistics->non_finite_mismatches > 0) {
    stage.verdict = Verdict::differs;
  } else if (stage.statistics->finite == 0) {
    // A mask that hides everything is as good as any other.
    const auto is_masked = [&](double x) { return evidence.spread.is_masked(x); };
    if (std::ranges::all_of(evidence.port.values<double>(), is_masked)) return std::nullopt;
    stage.verdict = Verdict::undecided;
    stage.next_step = "Nothing here is finite on either side. Find the first stage that has a NaN or an infinity.";
  }
  return evidence;
}

}  // namespace ulpscope
