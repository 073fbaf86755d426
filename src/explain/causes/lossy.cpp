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
  // Applied to the declared precision, in the words of docs/precision.md.
  std::array<std::pair<std::string_view, std::string_view>, 2> settings;
  // Whether an emulation can be expected to give the port's very errors. The order of a sum, for one, is not known.
  bool is_reproducible = true;
};

constexpr auto kLossyModes = std::to_array<LossyMode>({
    {"tf32_operands", "products of operands that are rounded to tf32", {{{"operands", "tf32"}}}},
    {"tf32_operands",
     "products of operands that are cut to tf32",
     {{{"operands", "tf32"}, {"operand_rounding", "toward_zero"}}}},
    {"lower_precision", "products of operands that are rounded to bf16", {{{"operands", "bf16"}}}},
    {"flush_to_zero", "flushing subnormal numbers to zero", {{{"flush_to_zero", "true"}}}},
    {"f16_accumulation", "sums that accumulate in f16", {{{"accumulate", "f16"}}}, false},
    {"f16_accumulation", "sums that accumulate in bf16", {{{"accumulate", "bf16"}}}, false},
});

// A mode whose expected error is this many times the port's says nothing about the port.
constexpr double kLoosestFit = 16;

Precision with_mode(Precision precision, const LossyMode& mode) {
  for (const auto& [key, value] : mode.settings) {
    if (!key.empty()) apply_setting(precision.base, key, value);
  }
  return precision;
}

// Rounding errors are a fingerprint. A port that rounds at only some of the places still correlates with an emulation
// that rounds at all of them. Deep in a model any two errors correlate somewhat, and the copies show by how much.
bool bears_marks_of(const Trial& trial, const Array& emulated) {
  constexpr double kLeastShare = 0.02;
  if (!emulated) return false;
  const Fit fit = trial.fit(trial.exact(), emulated);
  const double explained = 1 - fit.least() / fit.before;
  const double chance =
      policy::kSignificance * share_error(trial.measured().spread, trial.exact(), emulated) * fit.distance;
  return fit.share > 0 && explained > std::max(kLeastShare, chance * chance / static_cast<double>(fit.count));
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
  return key == "flush_to_zero" || has_node(trial, Family::product);
}

bool has_angles(const Trial& trial) {
  const auto is_table = [](const Value& value) {
    return value.constant && is_folded_table(Array::from(*value.constant));
  };
  return has_node(trial, Family::periodic) || std::ranges::any_of(trial.region().graph.values, is_table);
}

}  // namespace

std::optional<Finding> find_truncating_store(const Trial& trial) {
  if (!trial.grid().is_coarse()) return std::nullopt;
  // A value that is only copied has no store to lose anything in.
  const auto is_on_grid = [&](double x) { return std::fmod(x, trial.grid().step(x)) == 0; };
  const Spread& spread = trial.measured().spread;
  if (spread.ensemble().copies.empty() && std::ranges::all_of(spread.exact(), is_on_grid)) return std::nullopt;
  Array cut = unshared(trial.exact(), Element::f64);
  for (double& x : cut.writable<double>()) x -= std::copysign(std::min(std::abs(x), trial.grid().step(x) / 2), x);
  const Fit fit = trial.fit(trial.exact(), cut);
  // Each store on the way adds its own half step. Many more than there are stores is a gain.
  const auto stores = static_cast<double>(std::min<size_t>(trial.region().graph.nodes.size(), 8));
  const bool explains = fit.share < 1 + stores && fit.least() < 9 * static_cast<double>(fit.count);
  if (!explains || !trial.supports(fit, trial.exact(), cut) || trial.is_vetoed(fit, cut)) return std::nullopt;
  return Finding{"truncating_store",
                 fmt::format("The port falls short by {:.2f} of a step on average, as when results are cut toward zero "
                             "in place of being rounded to nearest.",
                             fit.share / 2)};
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

std::optional<Finding> find_lossy_mode(const Trial& trial, bool may_judge_by_size) {
  const Precision& declared = trial.history().precision();
  // Of the modes that could make an error of this size, the one that needs the least is named.
  std::optional<Finding> tightest;
  double tightest_z = 0;
  Array plain;
  for (const LossyMode& mode : kLossyModes) {
    const Precision precision = with_mode(declared, mode);
    const auto& [key, value] = mode.settings[0];
    if (precision.base == declared.base || !is_affected(trial, key)) continue;
    const auto finding = [&](const std::string& claim) {
      return Finding{std::string(mode.kind),
                     fmt::format("{}. If that is meant, add {}={} to --precision.", claim, key, value)};
    };
    const Array emulated = mode.is_reproducible ? trial.emulate(precision) : Array();
    // A mode that changes nothing here gets no credit for the rounding that the port shares with any emulation.
    if (emulated && !plain) plain = trial.emulate(declared);
    if (emulated && plain && std::ranges::equal(emulated.values<double>(), plain.values<double>())) continue;
    if (trial.is_reproduced_by(emulated)) return finding(fmt::format("The port is reproduced by {}", mode.change));
    // A narrow accumulator leaves values of its own format.
    const bool has_signs = mode.is_reproducible
                               ? bears_marks_of(trial, emulated)
                               : may_judge_by_size && holds_exactly(precision.base.accumulate, trial.measured().port);
    const auto test = has_signs ? trial.test_by_walking(trial.region(), precision) : std::nullopt;
    if (!test || !covers(test) || test->rms_z <= tightest_z) continue;
    tightest_z = test->rms_z;
    tightest = finding(
        mode.is_reproducible
            ? fmt::format("The error is no larger than that of {}, and follows it in part, as if some of them were so",
                          mode.change)
            : fmt::format("The error is of the size that {} would give", mode.change));
  }
  return tightest;
}

std::optional<Finding> find_narrow_sample_points(const Trial& trial) {
  const Precision& precision = trial.history().precision();
  const Format format = precision.base.stored_format(Format::f32);
  const auto resamples = [](const Node& node) { return node.op->noise == NoiseRule::resampling; };
  if (info(format).bits != 16 || std::ranges::none_of(trial.region().graph.nodes, resamples) ||
      !covers(trial.test_by_walking(trial.region(), precision, format)))
    return std::nullopt;
  return Finding{
      "narrow_sample_points",
      fmt::format("The error is of the size that sample points in {} would give. Compute their coordinates in f32.",
                  name_of(format))};
}

std::optional<Finding> find_narrow_angles(const Trial& trial) {
  // Beside a quantiser's errors, any slight fault has the size of those of narrow angles.
  if (!has_angles(trial) || Grid{trial.measured().spread.ensemble().lineage.quantiser_bits}.is_coarse())
    return std::nullopt;
  for (const Format format : {Format::f16, Format::bf16}) {
    if (!covers(trial.test_by_walking(trial.region(), trial.history().precision(), format))) continue;
    return Finding{"narrow_angles", fmt::format("The error is of the size that angles in {} would give. Compute "
                                                "positions times frequencies in f32.",
                                                name_of(format))};
  }
  return std::nullopt;
}

}  // namespace ulpscope
