#include "check/converted/graph_port.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "check/measure_stage.h"
#include "explain/causes/trial.h"
#include "graph/emulation.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

// A weight this near to the model's is the same weight, changed. One that is further is more likely transposed, doubled
// or left out, which the search of the model describes better.
constexpr double kSameWeightGap = 0.3;
constexpr double kAnyWeightGap = 2;

// Whether a port with these values would have passed.
bool would_pass(const Spread& spread, const Array& values) {
  if (!values || values.size() != spread.exact_array().size()) return false;
  const auto port = values.values<double>();
  for (size_t i = 0; i < port.size(); ++i) {
    const double exact = spread.exact()[i];
    if (std::isfinite(port[i]) != std::isfinite(exact) && !spread.is_same_mask(static_cast<int64_t>(i), port[i])) {
      return false;
    }
  }
  return !exceeds_limits(test_size(spread, values));
}

// Each sigma is raised to the error that was measured for it, but to no more than one rounding of a typical value.
Spread widened(Spread spread, double roundoff, FunctionRef<double(int64_t)> measured) {
  const double typical = Fingerprint(spread.exact_array()).scale;
  std::vector<double> least(spread.exact().size());
  for (int64_t i = 0; i < std::ssize(least); ++i) {
    const double error = spread.counts(i) ? measured(i) : 0;
    least[i] = error > 0 ? std::min(error, roundoff * std::max(typical, std::abs(spread.exact()[i]))) : 0;
  }
  spread.widen(least);
  return spread;
}

}  // namespace

PartialGraph GraphPort::part_for(size_t entry) const {
  const GraphSlice& slice = segments_[entry].port;
  std::map<ValueId, Array> known;
  for (const ValueId id : slice.constants) known[id] = {};
  for (const ValueId id : slice.starts) {
    const auto source = entry_of_.find(id);
    if (source == entry_of_.end()) continue;
    const Array values = Array::from(run_.trace.entries[source->second].tensor);
    known[id] = values.reshaped(port_.shape_of[id]).redeclared(port_.format_of[id].value_or(values.declared()));
  }
  return {port_, run_.sources[entry], [&](ValueId id) { return known.contains(id) ? known[id] : port_.givens[id]; }};
}

Array GraphPort::rerun(size_t entry, const PartialGraph& subgraph, Context& context) const try {
  std::map<ValueId, std::vector<double>> parts;
  subgraph.run(context, [&](ValueId id, const Array& value) { parts[id] = value.to_tensor().values(); });
  std::vector<double> values;
  for (const ValueId part : run_.sources[entry]) values.insert(values.end(), parts[part].begin(), parts[part].end());
  return Array::of(Format::f64, {std::ssize(values)}, values);
} catch (const Error&) {
  return {};
}

Array GraphPort::unrounded(size_t entry, std::span<const ChangedConstant> restored) const {
  PartialGraph subgraph = part_for(entry);
  restore_originals(subgraph, restored);
  Context context;
  return rerun(entry, subgraph, context);
}

// The RMS of what one step in each of the port's tiniest constants does to each element.
std::vector<double> GraphPort::noise_of_tiny_constants(size_t entry, const Array& converted) const {
  constexpr int kDraws = 4;
  std::vector<double> noise(converted.size());
  for (int draw = 0; draw < kDraws; ++draw) {
    const Array other = unrounded(entry, dithered_constants(port_, segments_[entry], Seed().then(draw)));
    for (int64_t i = 0; other && i < other.size(); ++i) noise[i] += std::pow(other.at(i) - converted.at(i), 2) / kDraws;
  }
  for (double& square : noise) square = std::sqrt(square);
  return noise;
}

// The port may compute an operator in many steps, each of which rounds. Also, a batch norm with a gain of 1e-8, folded
// into a convolution, leaves weights that f16 cannot hold. That channel is then all error, but negligible beside the
// others.
void GraphPort::allow_for_own_rounding(const Pair& pair, MeasuredStage& measured, Stage& stage) {
  const Segment& segment = segments_[pair.port];
  clamped_[pair.port] = clamped_constants(reference_, port_, segment, std::numeric_limits<int64_t>::max());
  if (!allows_16_bits_ || info(segment.format).bits > 16 || stage.statistics->non_finite_mismatches > 0) return;
  const double roundoff = Grid::of(segment.format).roundoff();
  if (!would_pass(widened(measured.spread, roundoff, [](int64_t) { return kInfinity; }), measured.port)) return;

  const Array converted = unrounded(pair.port);
  if (!converted || converted.size() != measured.port.size()) return;
  const std::vector<double> tiny = noise_of_tiny_constants(pair.port, converted);
  Spread spread = widened(measured.spread, roundoff, [&](int64_t i) { return tiny[i]; });
  if (!would_pass(spread, converted)) return;
  spread = widened(spread, roundoff, [&](int64_t i) { return std::abs(measured.port.at(i) - converted.at(i)); });
  if (!would_pass(spread, measured.port)) return;
  measure_again(std::move(spread), measured, stage);
  stage.notes.emplace_back(
      "The expected error includes roundings that only the port has, of results and of tiny constants.");
}

bool GraphPort::name_if_to_blame(const Trial& trial, size_t entry, std::span<const ChangedConstant> constants,
                                 Stage& stage) {
  if (constants.empty() || !would_pass(trial.measured().spread, unrounded(entry, constants))) return false;
  std::vector<ChangedConstant> needed(constants.begin(), constants.end());
  for (size_t i = needed.size(); needed.size() > 1 && i-- > 0;) {
    std::vector<ChangedConstant> others = needed;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
    if (would_pass(trial.measured().spread, unrounded(entry, others))) needed = std::move(others);
  }
  for (const ChangedConstant& constant : needed) {
    stage.causes.push_back(constant.finding(needed.size() == 1 ? "With that undone, the stage passes."
                                                               : "With all of these undone, the stage passes."));
    named_.push_back(constant);
  }
  return true;
}

std::optional<Finding> GraphPort::find_loss_of_range(size_t entry) const {
  PartialGraph part = part_for(entry);
  Emulation emulation(part.graph(), Precision::declared());
  emulation.watch_ranges();
  rerun(entry, part, emulation);
  const auto loss_of = [&](ValueId id) {
    return part.own_id(id) == kNoValue ? RangeLoss() : emulation.losses(part.own_id(id)).stored;
  };
  const auto first_with = [&](auto has_loss) {
    const std::vector<ValueId>& computed = segments_[entry].port.computed;
    const auto found = std::ranges::find_if(computed, has_loss, loss_of);
    return found == computed.end() ? kNoValue : *found;
  };
  ValueId id = first_with([](const RangeLoss& loss) { return loss.overflow > 0; });
  if (id == kNoValue) id = first_with([](const RangeLoss& loss) { return loss.is_notable(); });
  if (id == kNoValue) return std::nullopt;
  const RangeLoss loss = loss_of(id);
  const std::string kind = loss.overflow > 0 ? "overflow" : "underflow";
  return Finding{
      kind,
      fmt::format("The port's {} {} {}s {} in {} of {} values, the largest of which is {:.3g}. With no "
                  "result rounded, the stage passes. Keep that operation in f32, or scale its input.",
                  port_.writer_of[id]->operation(), quote(port_.graph().values[id].name), kind, name_of(loss.format),
                  loss.overflow > 0 ? loss.overflow : loss.underflow + loss.subnormal, loss.values, loss.largest)};
}

bool GraphPort::explain(const Trial& trial, const Pair& pair, Stage& stage, FunctionRef<bool()> search_model) {
  const Segment& segment = segments_[pair.port];
  if (would_pass(trial.measured().spread, unrounded(pair.port))) {
    if (const auto loss = find_loss_of_range(pair.port)) {
      stage.causes.push_back(*loss);
      return true;
    }
    stage.notes.emplace_back("With none of the port's results rounded, the stage passes.");
    return search_model();
  }
  if (info(segment.format).bits <= 16) {
    stage.notes.emplace_back(
        "It differs even with none of the port's results rounded, so conversion changed an operation or a constant.");
  }
  const auto blames_weights = [&](double gap) {
    return name_if_to_blame(trial, pair.port, altered_constants(reference_, port_, segment, gap), stage);
  };
  if (name_if_to_blame(trial, pair.port, clamped_[pair.port], stage) || blames_weights(kSameWeightGap) ||
      search_model() || blames_weights(kAnyWeightGap)) {
    return true;
  }
  // A weight that was folded or reordered as well has no counterpart to test it by.
  for (const ValueId id : segment.port.constants) {
    const Value& weight = port_.graph().values[id];
    if (!weight.constant || weight.constant->encoding() == nullptr) continue;
    stage.notes.push_back(fmt::format("The port's weight {} is stored as {}, which may be all there is to it.",
                                      quote(weight.name), weight.constant->encoding()->description()));
  }
  return false;
}

Array GraphPort::without_rounding(const Pair& pair) const {
  const Segment& segment = segments_[pair.port];
  const auto is_weight = [&](ValueId id) { return element_count(port_.shape_of[id]) > kLargestAudited; };
  if (std::ranges::any_of(segment.port.constants, is_weight)) return {};
  return unrounded(pair.port, rounded_constants(reference_, port_, segment));
}

// Rounding could hide a fault in a dump. A graph can be run without rounding, and what remains is the conversion's own
// error.
void GraphPort::tighten(const Trial& trial, const Pair& pair, Stage& stage) {
  const Array values = unrounded(pair.port, rounded_constants(reference_, port_, segments_[pair.port]));
  if (!would_pass(trial.measured().spread, values)) return;
  take_out_rounding(trial.measured(), values, stage);
  if (!is_too_weak(*stage.size()))
    stage.notes.emplace_back("A run of the port without its roundings leaves a fault no room.");
}

std::string GraphPort::next_step(const Pair& pair, const Stage& stage) const {
  constexpr size_t kShown = 6;
  std::vector<std::string> steps;
  for (const ValueId id : segments_[pair.port].port.computed) {
    const Value& value = port_.graph().values[id];
    const bool is_last = id == segments_[pair.port].port.computed.back();
    if (value.temporary || (port_.writer_of[id]->is("Cast") && !(is_last && steps.empty()))) continue;
    steps.push_back(fmt::format("{} {}", port_.writer_of[id]->operation(), quote(value.name)));
  }
  if (steps.size() > kShown) {
    steps.erase(steps.begin() + kShown / 2, steps.end() - kShown / 2);
    steps.insert(steps.begin() + kShown / 2, "...");
  }
  return fmt::format("{} the port's {}. What {} is not in question.",
                     stage.differs() ? "Look at"
                                     : "Rounding is too coarse to rule out a fault. Use inputs "
                                       "with more signal, or keep in f32",
                     join(steps, ", "), steps.size() == 1 ? "it reads" : "they read");
}

std::vector<SuspectConstant> GraphPort::suspects() const {
  std::vector<SuspectConstant> suspects;
  std::set<std::pair<ValueId, std::string_view>> seen;
  for (const ChangedConstant& constant : named_) seen.emplace(constant.id, constant.attribute);
  for (size_t entry = 0; entry < clamped_.size(); ++entry) {
    for (const ChangedConstant& constant : clamped_[entry]) {
      if (seen.emplace(constant.id, constant.attribute).second)
        suspects.push_back({constant, run_.trace.entries[entry].name});
    }
  }
  return suspects;
}

}  // namespace ulpscope
