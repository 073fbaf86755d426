#include "explain/causes/lossy.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "graph/operator.h"
#include "noise/folded_tables.h"
#include "noise/node_rounding.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

struct LossyMode {
  std::string_view kind;
  std::string_view change;
  // These settings are applied to the declared precision. docs/precision.md describes their keys and values.
  std::array<std::pair<std::string_view, std::string_view>, 2> settings;
};

constexpr auto kLossyModes = std::to_array<LossyMode>({
    {"tf32_operands",
     "products of operands that are rounded to tf32 (or to f16, which has its digits)",
     {{{"operands", "tf32"}}}},
    {"tf32_operands",
     "products of operands that are cut to tf32",
     {{{"operands", "tf32"}, {"operand_rounding", "toward_zero"}}}},
    {"lower_precision", "products of operands that are rounded to bf16", {{{"operands", "bf16"}}}},
    {"lower_precision", "keys and values that are cached in e4m3", {{{"cache", "e4m3"}}}},
    {"lower_precision", "keys and values that are cached in e5m2", {{{"cache", "e5m2"}}}},
    {"overflow", "values that stop at the largest one of their format", {{{"saturate", "true"}}}},
    {"flush_to_zero", "flushing subnormal numbers to zero", {{{"flush_to_zero", "true"}}}},
    {"f16_accumulation", "sums that accumulate in f16", {{{"accumulate", "f16"}}}},
    {"f16_accumulation", "sums that accumulate in f16, in 32 lanes", {{{"accumulate", "f16"}, {"order", "lanes:32"}}}},
    {"f16_accumulation", "sums that accumulate in f16, in pairs", {{{"accumulate", "f16"}, {"order", "pairwise"}}}},
    {"f16_accumulation", "sums that accumulate in bf16", {{{"accumulate", "bf16"}}}},
    {"f16_accumulation",
     "sums that accumulate in bf16, in 32 lanes",
     {{{"accumulate", "bf16"}, {"order", "lanes:32"}}}},
    {"f16_accumulation", "sums that accumulate in bf16, in pairs", {{{"accumulate", "bf16"}, {"order", "pairwise"}}}},
});

// A mode whose expected error is this many times the port's says nothing about the port.
constexpr double kLoosestFit = 16;

Precision with_mode(Precision precision, const LossyMode& mode) {
  for (const auto& [key, value] : mode.settings) {
    if (!key.empty()) apply_setting(precision.base, key, value);
  }
  return precision;
}

// Rounding errors are a fingerprint. A port that rounds at only some of the places still correlates with what a mode
// adds to the plain emulation. Deep in a model any two errors correlate somewhat, and the copies show by how much.
bool correlates_with_mode(const Trial& trial, const Array& plain, const Array& emulated) {
  constexpr double kLeastExplained = 0.02;
  const Fit fit = trial.fit(plain, emulated);
  const double explained = 1 - fit.least() / fit.before;
  const double chance = policy::kSignificance * fraction_error(trial.measured().spread, plain, emulated) * fit.distance;
  return fit.fraction > 0 && explained > std::max(kLeastExplained, chance * chance / static_cast<double>(fit.count));
}

bool covers(const std::optional<SizeTest>& test) {
  return test && !exceeds_limits(*test) && test->rms_z > 1 / kLoosestFit;
}

bool has_node(const Trial& trial, Family family) {
  return std::ranges::any_of(trial.region().graph.nodes, [&](const Node& node) { return node.is(family); });
}

// Whether the region has a node that a precision's setting of this key would change.
bool is_affected(const Trial& trial, std::string_view key) {
  const auto is_sum = [](const Node& node) {
    const NoiseRule rule = node.op->noise;
    return rule == NoiseRule::sum || rule == NoiseRule::mean || rule == NoiseRule::running_sum ||
           rule == NoiseRule::pool;
  };
  if (key == "accumulate" && std::ranges::any_of(trial.region().graph.nodes, is_sum)) return true;
  if (key == "cache")
    return std::ranges::any_of(trial.region().graph.nodes,
                               [](const Node& node) { return node.is_any_of({"Attention", "Softmax"}); });
  return key == "flush_to_zero" || key == "saturate" || has_node(trial, Family::product);
}

bool is_possible(const Trial& trial, const LossyMode& mode) {
  const Arithmetic& declared = trial.history().precision().base;
  const Arithmetic other = with_mode(trial.history().precision(), mode).base;
  const Format stored = declared.stored_format(Format::f32);
  // No kernel for one 16-bit format sums in the other.
  const bool mixes = other.accumulate != declared.accumulate && info(stored).bits == 16 && other.accumulate != stored;
  const bool is_new = mode.settings[0].first != "accumulate" || other.accumulate != declared.accumulate;
  return other != declared && is_new && !mixes && is_affected(trial, mode.settings[0].first);
}

std::string advice_for(const LossyMode& mode) {
  return fmt::format("If that is meant, add {}={} to --precision.", mode.settings[0].first, mode.settings[0].second);
}

bool has_angles(const Trial& trial) {
  const auto is_table = [](const Value& value) {
    return value.constant && is_folded_table(Array::encoded(*value.constant));
  };
  return has_node(trial, Family::periodic) || std::ranges::any_of(trial.region().graph.values, is_table);
}

}  // namespace

std::optional<Finding> find_truncating_store(const Trial& trial, double rival) {
  if (!trial.grid().is_coarse()) return std::nullopt;
  // A value that is only copied has no store to lose anything in.
  const auto is_on_grid = [&](double x) { return std::fmod(x, trial.grid().step(x)) == 0; };
  const Spread& spread = trial.measured().spread;
  if (spread.kept_copies().empty() && std::ranges::all_of(spread.exact(), is_on_grid)) return std::nullopt;
  // The grid is so coarse that f32 holds the truncated values well enough.
  Array cut(Element::f32, Format::f32, trial.exact().shape());
  std::ranges::transform(spread.exact(), cut.writable<float>().begin(), [&](double x) {
    return static_cast<float>(x - std::copysign(std::min(std::abs(x), trial.grid().step(x) / 2), x));
  });
  const Fit fit = trial.fit(trial.exact(), cut);
  // Each store in the region adds its own half step. A shortfall of many more half steps than there are stores is a
  // gain.
  const auto computes = [](const Node& node) {
    return !node.is(Family::rearrangement) && !node.is(Family::extent) && !node.is(Family::cast);
  };
  const auto stores =
      static_cast<double>(std::min<int64_t>(std::ranges::count_if(trial.region().graph.nodes, computes), 8));
  const bool explains = fit.fraction < 0.5 + std::max(stores, 1.0) && fit.least() < 9 * static_cast<double>(fit.count);
  if (!explains || fit.least() >= rival || !trial.supports(fit, trial.exact(), cut) || trial.is_vetoed(fit, cut))
    return std::nullopt;
  return Finding{"truncating_store",
                 fmt::format("The port falls short by {:.2f} of a step on average, as when results are cut toward zero "
                             "in place of being rounded to nearest.",
                             fit.fraction / 2)};
}

std::optional<Finding> find_narrow_storage(const Trial& trial) {
  for (const Format format : {Format::bf16, Format::f16}) {
    if (Grid::of(format).fraction_bits >= trial.grid().fraction_bits || !holds_exactly(format, trial.measured().port))
      continue;
    Precision precision = trial.history().precision();
    precision.base.storage = format;
    if (!covers(trial.test_by_walking(trial.region(), precision))) continue;
    return Finding{
        "lower_precision",
        fmt::format("The port's values here are all {0} numbers, and {0} rounding explains them.", name_of(format))};
  }
  return std::nullopt;
}

std::optional<Finding> find_lossy_mode(const Trial& trial, double rival) {
  const Precision& declared = trial.history().precision();
  const Array plain = trial.emulate(declared);
  if (!plain) return std::nullopt;
  // A rival that rounds a single value can leave the same error as a mode does, to within a tenth.
  double least_left = 1.1 * rival + policy::kSignificance * policy::kSignificance;
  std::optional<Finding> best;
  for (const LossyMode& mode : kLossyModes) {
    if (!is_possible(trial, mode)) continue;
    const Precision precision = with_mode(declared, mode);
    const Array emulated = trial.emulate(precision);
    if (!emulated) continue;
    const Fit gain = trial.fit(plain, emulated);
    const bool reproduces = trial.is_reproduced_by(emulated) && gain.after < policy::kMostLeftByEmulation * gain.before;
    const double left = reproduces ? gain.after : gain.least();
    if (!(left < least_left)) continue;
    if (!reproduces &&
        !(correlates_with_mode(trial, plain, emulated) && covers(trial.test_by_walking(trial.region(), precision))))
      continue;
    least_left = left;
    const std::string claim =
        reproduces
            ? fmt::format("The port is reproduced by {}", mode.change)
            : fmt::format("The error is no larger than that of {}, and follows it in part, as if some of them were so",
                          mode.change);
    best = Finding{std::string(mode.kind), fmt::format("{}. {}", claim, advice_for(mode))};
  }
  return best;
}

std::vector<std::string> notes_on_error_size(const Trial& trial, bool doubts_arithmetic) {
  const Precision& declared = trial.history().precision();
  std::vector<std::string> notes;
  const auto note = [&](std::string_view subject, std::string_view advice) {
    notes.push_back(
        fmt::format("The error is of the size that {} would give, but no emulation of those has the same errors. {}",
                    subject, advice));
  };
  for (const LossyMode& mode : kLossyModes) {
    const Precision precision = with_mode(declared, mode);
    // A narrow accumulator leaves values of its own format.
    if (doubts_arithmetic && notes.empty() && mode.settings[0].first == "accumulate" &&
        mode.settings[1].first.empty() && is_possible(trial, mode) &&
        holds_exactly(precision.base.accumulate, trial.measured().port) &&
        covers(trial.test_by_walking(trial.region(), precision)))
      note(mode.change, advice_for(mode));
  }
  const Format stored = declared.base.stored_format(Format::f32);
  // Where a quantiser adds its errors, any slight fault is of the size that narrow angles would give.
  if (info(stored).bits != 16 || Grid{trial.measured().spread.ensemble().lineage.quantiser_bits}.is_coarse())
    return notes;
  const bool resamples = std::ranges::any_of(trial.region().graph.nodes,
                                             [](const Node& node) { return node.op->noise == NoiseRule::resampling; });
  if ((resamples || has_angles(trial)) && covers(trial.test_by_walking(trial.region(), declared, stored)))
    note(fmt::format("{} in {}", resamples ? "sample points" : "angles", name_of(stored)),
         "They should be computed in f32.");
  return notes;
}

}  // namespace ulpscope
