#include "check/allowances.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "graph/operator.h"
#include "graph/own_attributes.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr const char* kSettleChoices =
    "Rounding may have turned a near tie on the way to this stage, and the port's values do not show which. Dump the "
    "outcomes of the choices, such as a router's indices, and the values that they are made on.";

bool all_have_shape(std::span<const Array> results, const Shape& shape) {
  return std::ranges::all_of(results, [&](const Array& result) { return result && result.shape() == shape; });
}

// Whether the emulation removes enough of the port's error. On a few values, the limits of the size test alone are too
// wide to tell a reproduction from a near miss.
bool is_nearer(const Trial& trial, const Array& emulated) {
  const Fit fit = trial.fit(trial.exact(), emulated);
  return fit.after < policy::kMostLeftByEmulation * fit.before;
}

// Returns the spread in which each copy keeps its own rounding error, but lies on the branch of one of the `results`.
Spread spread_over(const Spread& spread, std::span<const Array> results, bool is_quantised) {
  Ensemble value = spread.ensemble().settled();
  value.copies.resize(kCopies);
  for (int copy = 0; copy < kCopies; ++copy) {
    Array moved = unshared(value.copies[copy] ? value.copies[copy] : value.exact, Element::f64);
    for (int64_t i = 0; i < moved.size(); ++i) {
      const double other = results[copy].at(i);
      const double rounding = moved.at(i) - spread.exact()[i];
      if (other != spread.exact()[i]) moved.set(i, std::isfinite(rounding) ? other + rounding : other);
    }
    value.copies[copy] = std::move(moved);
  }
  value.lineage.is_quantised |= is_quantised;
  return {std::move(value), spread.grid(), spread.has_masks()};
}

}  // namespace

void allow_for_hidden_choices(History& history, const Subgraph& region, const OpenChoices& open,
                              MeasuredStage& measured, Stage& stage) {
  const Spread on_branch = measured.spread;
  const Shape& shape = on_branch.exact_array().shape();
  if (open.hide_thresholds) {
    const std::vector<Array> typical = results_on_random_branches(history, region, Draw::typical);
    if (all_have_shape(typical, shape))
      measure_again(spread_over(on_branch, typical, open.hide_steps), measured, stage);
    if (!stage.differs()) {
      stage.notes.emplace_back("The expected error includes that of thresholds which rounding can cross.");
      return;
    }
  }
  const std::vector<Array> widest = results_on_random_branches(history, region, Draw::widest);
  if (!all_have_shape(widest, shape)) return;
  MeasuredStage wider = measured;
  Stage excused = stage;
  measure_again(spread_over(on_branch, widest, open.hide_steps), wider, excused);
  if (excused.differs()) return;
  measured = std::move(wider);
  stage = std::move(excused);
  stage.doubt(Doubt::open_choice, kSettleChoices);
}

Tensor allow_for_hidden_choices(History& history, const Subgraph& region, const OpenChoices& open,
                                const StageComparison& comparison, Stage& stage) {
  const Array& exact = comparison.value.exact;
  std::vector<Array> widest = results_on_random_branches(history, region, Draw::widest);
  // A ranking has too many orders for a few draws to meet the port's by chance.
  std::ranges::copy(results_on_random_branches(history, region, Draw::widest, comparison.port.values()),
                    std::back_inserter(widest));
  std::erase_if(widest, [&](const Array& result) { return !result || result.shape() != exact.shape(); });
  Tensor reference = measure_integers(comparison, widest, stage);
  if (stage.differs()) return reference;

  double usual = 0;
  for (const Array& result :
       open.hide_thresholds ? results_on_random_branches(history, region, Draw::typical) : std::vector<Array>()) {
    for (int64_t i = 0; result.size() == exact.size() && i < exact.size(); ++i)
      usual += result.at(i) != exact.at(i) ? 1.0 / kCopies : 0;
  }
  const Statistics& statistics = *stage.statistics;
  const auto unequal = static_cast<double>(statistics.unequal);
  // The standard deviation of a count of rare events is the square root of its mean.
  const bool is_usual = unequal <= policy::kRmsLimit * (usual + std::sqrt(usual));
  // The distance between two indices means nothing. Codes and counts that are several steps off must be below the
  // ceiling.
  const auto is_ranking = [](const Node& node) { return node.is(Family::ranking); };
  const bool are_single_flips = statistics.max_error <= 1 || std::ranges::any_of(region.graph.nodes, is_ranking);
  const bool are_few = unequal <= policy::kMostOverturned * static_cast<double>(statistics.count);
  const bool is_telling = (are_single_flips && are_few) || statistics.relative_rms <= policy::kQuantisedCeiling;
  if (!is_usual || !is_telling) stage.doubt(Doubt::open_choice, kSettleChoices);
  return reference;
}

void allow_for_other_shapes(History& history, const Subgraph& region, Stage& stage) {
  if (follow_port(history, region, {}, {}).count == 0) return;
  if (all_have_shape(results_on_random_branches(history, region, Draw::widest), stage.shape)) return;
  stage.evidence = {.agreement = Agreement::rounding};
  stage.doubt(Doubt::open_choice, kSettleChoices);
}

void allow_for_other_iterations(History& history, const Subgraph& region, Stage& stage) {
  const auto has_premise = [](const Node& node) { return node.attributes.has(kErrorIfFalse); };
  if (std::ranges::any_of(region.graph.nodes, has_premise)) allow_for_other_shapes(history, region, stage);
}

void allow_for_absorbed_terms(const Trial& trial, MeasuredStage& measured, Stage& stage) {
  const std::optional<CoherentError> error = measured.size.coherent_error;
  if (!error) return;
  const Array emulated = trial.emulate(trial.history().precision());
  if (!emulated || !(std::abs(error->amount - amount_in(*error, measured.spread, emulated)) <= error->limit)) return;
  measured.size.coherent_error.reset();
  stage.evidence.sizes = {measured.size};
  stage.notes.pop_back();
}

void allow_for_heavy_tails(bool has_noisy_softmax, MeasuredStage& measured, Stage& stage) {
  SizeTest size = measured.size;
  const double widening = has_noisy_softmax && size.expected_of_signal > policy::kWeakestPass ? policy::kHeavyTail : 1;
  size.rms_z_limit *= widening;
  size.max_z_limit *= widening * policy::kHeavyTail;
  if (size.bad_line && size.bad_line->rms_z <= widening * policy::kHeavyTail * size.bad_line->limit)
    size.bad_line.reset();
  if (exceeds_limits(size) || !stage.evidence.faults.empty()) return;
  measured.size = size;
  stage.evidence.sizes = {size};
  stage.doubt(Doubt::magnified,
              "A few values err by more than expected, but rounding alone puts this stage or an earlier one far off. "
              "Dump the values inside that stage, or check the port in a higher precision.");
}

void allow_for_sequential_sum(const Trial& trial, MeasuredStage& measured, Stage& stage) {
  // One chain of a billion terms errs by less than this.
  if (measured.size.error.of_size > policy::kWeakestPass || stage.statistics->non_finite_mismatches > 0) return;
  // In 16 bits, the rounding of the result hides all that a chain of ordinary length does.
  const int64_t shortest = measured.spread.grid().is_coarse() ? policy::kLongestChain : policy::kShortestChain;
  History& history = trial.history();
  const auto sums_many = [&](const Node& node) {
    const Node* own = history.original(trial.region(), node);
    return own != nullptr && history.terms_of(*own) > shortest;
  };
  if (std::ranges::none_of(trial.region().graph.nodes, sums_many)) return;

  Precision precision = history.precision();
  if (precision.base.unit != nullptr || info(precision.base.accumulate).bits < 32 ||
      precision.base.storage == Format::f64)
    return;
  precision.base.order = {};
  precision.base.accumulate = Format::f32;
  const Array chained = trial.emulate(precision);
  precision.base.accumulate = Format::f64;
  const Array wide = chained ? trial.emulate(precision) : Array();
  if (!wide) return;
  std::vector<double> errors(wide.size());
  double squared_scores = 0;
  for (int64_t i = 0; i < wide.size(); ++i) {
    errors[i] = measured.spread.counts(i) ? std::abs(chained.at(i) - wide.at(i)) : 0;
    squared_scores += std::pow(errors[i] / measured.spread.sigma().at(i), 2);
  }
  if (!(squared_scores > static_cast<double>(wide.size()))) return;

  const bool is_reproduced = !exceeds_limits(trial.test_against(chained)) &&
                             (wide.size() >= policy::kShortestLine || is_nearer(trial, chained));
  MeasuredStage wider = measured;
  Stage excused = stage;
  Spread spread = measured.spread;
  spread.widen(errors);
  measure_again(std::move(spread), wider, excused);
  if (excused.differs()) return;
  measured = std::move(wider);
  stage = std::move(excused);
  if (is_reproduced) {
    stage.notes.emplace_back(
        "The port adds up a long sum in one chain: an emulation of that has its errors, and they are allowed for.");
  } else {
    stage.doubt(Doubt::summation_order,
                "One long chain of f32 additions errs as much as the port does, but not in the same way. Sum in blocks "
                "or in f64, "
                "or check a shorter sum.");
  }
}

}  // namespace ulpscope
