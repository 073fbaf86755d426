#include "check/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "measure/statistics.h"
#include "noise/ranking.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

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

// Sets the statistics, and returns whether the two sides are equal.
bool is_identical(const Comparison& comparison, Stage& stage) {
  stage.statistics = measure(comparison.value.exact.to_tensor(), comparison.port);
  const bool is_equal = stage.statistics->unequal == 0 && (stage.statistics->finite > 0 || comparison.port.size() == 0);
  stage.evidence.agreement = is_equal ? Agreement::identical : Agreement::rounding;
  return is_equal;
}

Tensor with_masks_of(const Spread& spread, std::span<const double> port) {
  Array reference = unshared(spread.ensemble().exact, Element::f64);
  const auto values = reference.writable<double>();
  for (size_t i = 0; i < values.size(); ++i) {
    if (spread.is_masked(values[i]) && spread.is_masked(port[i])) values[i] = port[i];
  }
  return reference.to_tensor();
}

void record_size(const MeasuredStage& evidence, Stage& stage) {
  const SizeTest& size = evidence.size;
  stage.evidence.sizes = {size};
  if (const auto& line = size.bad_line) {
    stage.notes.push_back(fmt::format("{} {} alone is at {:.1f} times its expected error; the limit is {:.1f}.",
                                      line->is_row ? "Row" : "Column", line->index, line->rms_z, line->limit));
  }
  const int64_t unbounded = evidence.spread.unbounded_count();
  if (unbounded > 0) {
    stage.notes.push_back(fmt::format(
        "Rounding alone can make {} of the values infinite or NaN, so no limit holds for them.", unbounded));
  }
  if (static_cast<double>(unbounded) > policy::kMostUnbounded * static_cast<double>(evidence.port.size())) {
    stage.evidence.add(Doubt::ill_conditioned);
  }
}

}  // namespace

void judge_again(Spread wider, MeasuredStage& evidence, Stage& stage) {
  evidence.spread = std::move(wider);
  evidence.size = test_size(evidence.spread, evidence.port.values<double>());
  stage.notes.clear();
  record_size(evidence, stage);
}

Tensor judge_integers(const Comparison& comparison, History& history, Stage& stage) {
  const Array& exact = comparison.value.exact;
  if (is_identical(comparison, stage)) return exact.to_tensor();
  std::vector<double> values = comparison.port.values();
  const std::optional<Choices> ranked = judge_ranking(history, comparison.id, comparison.value, values);
  const auto [open, vague, wrong] = ranked ? *ranked : judge_by_copies(comparison.value, values);
  // Without any tie, the stage is here because it is unequal. That holds for integers that f64 cannot tell apart, too.
  if (!wrong.empty() || open == 0) stage.evidence.add(Fault::wrong_choice);
  stage.open_choices = open;
  if (wrong.empty() && static_cast<double>(vague) > policy::kMostOpenChoices * static_cast<double>(values.size())) {
    stage.doubt(Doubt::open_choice,
                "Most of these decisions are within the noise of a tie. Dump the values that they are made on.");
  }
  if (open == 0 || wrong.empty()) return exact.to_tensor();

  stage.notes.push_back(fmt::format("No tie or near tie explains {} of the values, the first at {}.", wrong.size(),
                                    shape_text(unravel(wrong.front(), exact.shape()))));
  for (const int64_t i : wrong) values[i] = exact.at(i);
  Tensor reference = Tensor::from_values(exact.declared(), exact.shape(), values);
  stage.statistics = measure(reference, comparison.port);
  return reference;
}

std::optional<MeasuredStage> judge_floats(const Comparison& comparison, Stage& stage) {
  if (is_identical(comparison, stage)) return std::nullopt;
  const Ensemble& value = comparison.value;
  const Tensor& port = comparison.port;
  MeasuredStage evidence{.spread = Spread(value, comparison.grid, comparison.has_masks),
                         .port = Array(Element::f64, Format::f64, port.shape()),
                         .reference = value.exact.to_tensor()};
  port.read(0, evidence.port.writable<double>());
  if (comparison.has_masks) {
    evidence.reference = with_masks_of(evidence.spread, evidence.port.values<double>());
    stage.statistics = measure(evidence.reference, port);
  }
  evidence.size = test_size(evidence.spread, evidence.port.values<double>());
  record_size(evidence, stage);
  if (stage.statistics->non_finite_mismatches > 0) {
    stage.evidence.add(Fault::non_finite);
  } else if (stage.statistics->finite == 0) {
    // A mask that hides everything is as good as any other.
    const auto is_masked = [&](double x) { return evidence.spread.is_masked(x); };
    if (std::ranges::all_of(evidence.port.values<double>(), is_masked)) return std::nullopt;
    stage.doubt(Doubt::untestable,
                "Nothing here is finite on either side. Find the first stage that has a NaN or an infinity.");
  }
  return evidence;
}

}  // namespace ulpscope
