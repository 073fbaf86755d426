#include "check/exact/check_exact.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "check/exact/mma_captures.h"
#include "check/exact/mma_locator.h"
#include "check/exact/mma_sets.h"
#include "check/exact/replay.h"
#include "check/recorded/judges.h"
#include "measure/reconcile.h"

namespace ulpscope {
namespace {

// Where two tensors of one size would not have the same bits in one format. The sign of a zero counts; the sign and
// the payload of a NaN do not.
struct BitDifferences {
  int64_t count = 0;
  // How many of the unequal values are zeros of opposite signs.
  int64_t zero_signs = 0;
  // The row-major index of the first unequal value, or -1.
  int64_t first = -1;
};

BitDifferences compare_range(const Tensor& reference, const Tensor& port, int64_t first, int64_t count) {
  if (reference.format() == port.format() && reference.codes(first, count).text() == port.codes(first, count).text()) {
    return {};
  }
  std::vector<double> expected(count);
  std::vector<double> actual(count);
  reference.read(first, expected);
  port.read(first, actual);
  BitDifferences found;
  for (int64_t i = 0; i < count; ++i) {
    const bool both_nan = std::isnan(expected[i]) && std::isnan(actual[i]);
    if (both_nan || std::bit_cast<uint64_t>(expected[i]) == std::bit_cast<uint64_t>(actual[i])) continue;
    if (found.count++ == 0) found.first = first + i;
    if (expected[i] == actual[i]) ++found.zero_signs;
  }
  return found;
}

BitDifferences compare_bits(const Tensor& reference, const Tensor& port) {
  constexpr int64_t kChunk = 1 << 14;
  std::vector<BitDifferences> chunks((reference.size() + kChunk - 1) / kChunk);
  parallel_for(reference.size(), kChunk, [&](int64_t begin, int64_t end) {
    chunks[begin / kChunk] = compare_range(reference, port, begin, end - begin);
  });
  BitDifferences total;
  for (const BitDifferences& chunk : chunks) {
    if (total.count == 0) total.first = chunk.first;
    total.count += chunk.count;
    total.zero_signs += chunk.zero_signs;
  }
  return total;
}

// One stage of the report.
struct ExactItem : ReplayedStage {
  // The item's place in the order of execution, as the index of a stage of the model.
  size_t position = 0;
  // This is null unless the item is the D of captured MMAs.
  const MmaSet* mmas = nullptr;
};

bool has_same_bits(const ReplayedStage& stage) {
  return stage.actual && compare_bits(stage.expected, *stage.actual).count == 0;
}

class ExactCheck {
 public:
  ExactCheck(const ExactModel& model, std::span<const Tensor> inputs, const Trace& port, Pairing pairing,
             const CompareOptions& options, bool finds_causes)
      : model_(model),
        inputs_(inputs),
        port_(port),
        options_(options),
        finds_causes_(finds_causes),
        is_bitwise_(std::holds_alternative<InferredRule>(options.rule) ||
                    std::holds_alternative<ExactRule>(options.rule)),
        captures_(find_mma_captures(port, model)),
        pairing_(std::move(pairing)) {
    std::vector<char> is_selected(port_.entries.size());
    for (const Pair& pair : pairing_.pairs) is_selected[pair.port] = 1;
    std::erase_if(captures_, [&](const MmaCaptures& group) { return is_selected[group.entries()[3]] == 0; });
    std::erase_if(pairing_.pairs, [&](const Pair& pair) { return pair.reference >= model_.stages().size(); });
  }

  Report check() {
    MmaLocator locator(model_, is_bitwise_ ? captures_ : std::span<const MmaCaptures>());
    const auto visit = [&](const MmaStep& step) { locator.visit(step); };
    const MmaStepSink steps = visit;
    Replay replay(model_, port_, pairing_.pairs, is_bitwise_);
    model_.run_exactly(inputs_, replay, is_bitwise_ && !captures_.empty() ? &steps : nullptr);

    strays_locate_a_fault_ = model_.steps_are_complete(inputs_) && !std::ranges::all_of(replay.stages, has_same_bits);
    const std::vector<MmaSet> sets =
        is_bitwise_ ? sort_by_product(captures_, locator, model_, strays_locate_a_fault_) : whole_groups(captures_);
    const std::vector<ExactItem> items = in_order(replay.stages, sets);
    Report report = compare(items);
    report.notes.insert(report.notes.end(), replay.notes.begin(), replay.notes.end());
    report.guesses.insert(report.guesses.end(), replay.guesses.begin(), replay.guesses.end());
    if (!is_bitwise_) return report;

    report.rule = "bit for bit";
    report.reanchored = true;
    for (size_t i = 0; i < items.size(); ++i) {
      // The advice so far is meant for a comparison without a model.
      if (items[i].actual) report.stages[i].next_step.clear();
      judge_bits(items[i], report.stages[i]);
      if (items[i].mmas != nullptr) judge_location(*items[i].mmas, report.stages[i]);
    }
    count_unlabelled(sets, report);
    const auto first = std::ranges::find_if(report.stages, &Stage::differs);
    if (first != report.stages.end()) explain(items[first - report.stages.begin()], *first);
    return report;
  }

 private:
  // Captured MMAs come before their product, or before all stages if they have none.
  std::vector<ExactItem> in_order(const std::vector<ReplayedStage>& stages, std::span<const MmaSet> sets) const {
    std::vector<ExactItem> items;
    for (const MmaSet& set : sets) {
      const size_t entry = set.members.front().group->entries()[3];
      const NamedTensor dumped = {set.name, set.captured_d()};
      items.push_back({{{.port = entry}, set.computed_d(model_.unit()).value(), dumped, dumped.tensor},
                       set.product.value_or(0),
                       &set});
    }
    for (const ReplayedStage& stage : stages) items.push_back({stage, stage.pair.reference});
    std::ranges::stable_sort(items, {}, &ExactItem::position);
    return items;
  }

  Report compare(const std::vector<ExactItem>& items) const {
    Trace expected{.ordered = true};
    Trace dumped{.ordered = true, .files = port_.files, .notes = port_.notes};
    Pairing pairing{.unpaired = pairing_.unpaired, .guesses = pairing_.guesses};
    bool has_codes = false;
    for (const ExactItem& item : items) {
      pairing.pairs.push_back({expected.entries.size(), dumped.entries.size(), item.pair.by});
      expected.entries.push_back(
          {item.mmas != nullptr ? item.dumped.name : model_.stages()[item.position].name, item.expected});
      dumped.entries.push_back(item.dumped);
      has_codes |= item.dumped.tensor.format() != port_.entries[item.pair.port].tensor.format();
    }
    if (has_codes) pairing.guesses.emplace_back("the port's integers are read as the codes of each stage's format");
    CompareOptions options = options_;
    if (is_bitwise_) options.rule = ExactRule{};
    Report report = diff_traces(expected, dumped, pairing, options);
    for (size_t i = 0; i < items.size(); ++i) {
      const bool is_of_the_model = items[i].mmas == nullptr || items[i].mmas->product;
      report.stages[i].origin = is_of_the_model ? model_.stages()[items[i].position].origin
                                                : fmt::format("A B + C on unit {}", model_.unit().name);
    }
    return report;
  }

  // The exact rule has compared values. This adds what it cannot see.
  void judge_bits(const ExactItem& item, Stage& stage) const {
    if (!item.actual) return;
    const Statistics statistics = *stage.statistics;
    if (statistics.finite == 0 && std::holds_alternative<InferredRule>(options_.rule)) {
      record_statistics(statistics, stage);
    }
    const BitDifferences differences = compare_bits(item.expected, *item.actual);
    if (differences.count == 0) return;
    stage.evidence.add(Fault::unequal);
    stage.figures.push_back({"unequal_codes", static_cast<double>(differences.count)});
    if (statistics.unequal > 0 && is_float(item.expected.format())) {
      stage.precision = name_of(item.expected.format());
      const std::vector<Figure> own = stage.figures;
      rules::add_step_figures(count_steps(item.expected, *item.actual, item.expected.format()), stage);
      stage.figures.insert(stage.figures.end(), own.begin(), own.end());
    }
    if (differences.zero_signs == differences.count) {
      stage.patterns.push_back(
          {"zero_sign", fmt::format("The values are equal, but zeros have the other sign: {} of "
                                    "them, the first at {}.",
                                    differences.count, shape_text(unravel(differences.first, stage.shape)))});
    }
    const std::string place = item.mmas != nullptr ? "" : model_.place_of(inputs_, item.position, differences.first);
    if (!place.empty()) stage.notes.push_back(fmt::format("The first unequal element is {}.", place));
  }

  // Without a label, an instruction that is no step may be one that a correct kernel adds, or belong to a part of the
  // work that the model took no steps for. It locates a fault that the port's stages show, but does not prove one.
  void judge_location(const MmaSet& set, Stage& stage) const {
    stage.figures.insert(stage.figures.end(), {{"mmas", static_cast<double>(set.members.size())},
                                               {"mmas_in_model", static_cast<double>(set.steps)}});
    if (set.first_stray.empty() || !passes(stage.verdict())) return;
    const bool is_fault = set.is_labelled || strays_locate_a_fault_;
    if (!is_fault && has_all_outputs()) {
      stage.notes.push_back(set.first_stray);
      return;
    }
    is_fault ? stage.evidence.add(Fault::stray_operands) : stage.evidence.add(Doubt::stray_operands);
    stage.patterns.push_back({"mma_operands", set.first_stray});
    stage.next_step = "Look at how the port computes or loads that operand, after the last product that passes.";
    if (!model_.steps_are_complete(inputs_)) stage.next_step += " Or --set the blocks that it was captured in.";
  }

  static void count_unlabelled(std::span<const MmaSet> sets, Report& report) {
    int64_t steps = 0;
    size_t all = 0;
    for (const MmaSet& set : sets) {
      steps += set.is_labelled ? 0 : set.steps;
      all += set.is_labelled ? 0 : set.members.size();
    }
    if (all > 0) report.notes.push_back(fmt::format("{} of {} captured MMAs are steps of the model", steps, all));
  }

  bool has_all_outputs() const {
    const auto is_output = [&](const Pair& pair) { return model_.stages()[pair.reference].kind == StageKind::output; };
    return std::ranges::count_if(pairing_.pairs, is_output) ==
           std::ranges::count(model_.stages(), StageKind::output, &StageInfo::kind);
  }

  void explain(const ExactItem& item, Stage& stage) const {
    if (!stage.next_step.empty() || !item.actual) return;
    const auto add_cause = [&](const std::string& kind, const std::string& setting) {
      if (stage.causes.empty()) stage.next_step = fmt::format("If that is meant, check again with --set {}.", setting);
      stage.causes.push_back({kind, fmt::format("With {}, the model reproduces this stage bit for bit.", setting)});
    };
    if (item.mmas != nullptr) {
      if (!finds_causes_) return;
      stage.next_step =
          "No known unit gives these results. Are the fragments decoded right? Try `ulpscope mma identify`.";
      for (const MatrixUnit& unit : matrix_units()) {
        const std::optional<Tensor> d = item.mmas->computed_d(unit);
        if (d && compare_bits(*d, *item.actual).count == 0) add_cause("matrix_unit", fmt::format("unit={}", unit.name));
      }
      return;
    }
    stage.next_step = model_.stages()[item.position].is_computed()
                          ? "Look at the port between this stage and the dumped ones before it, or dump more of the "
                            "stages that `ulpscope inspect --stages` lists."
                          : "This is an input or a weight. Compare how the port reads and prepares it.";
    if (!finds_causes_) return;
    for (const ExactModel::Variant& variant : model_.variants(inputs_, item.position)) {
      if (reproduces(*variant.model, item.position)) add_cause(variant.kind, variant.setting);
    }
  }

  // Whether another model has the port's bits in every dumped stage up to this one.
  bool reproduces(const ExactModel& other, size_t last) const {
    std::vector<Pair> pairs = pairing_.pairs;
    std::erase_if(pairs, [&](const Pair& pair) { return pair.reference > last; });
    Replay replay(other, port_, pairs, true);
    other.run_exactly(inputs_, replay, nullptr);
    return std::ranges::all_of(replay.stages, has_same_bits);
  }

  const ExactModel& model_;
  std::span<const Tensor> inputs_;
  const Trace& port_;
  const CompareOptions& options_;
  bool finds_causes_;
  bool is_bitwise_;
  bool strays_locate_a_fault_ = false;
  std::vector<MmaCaptures> captures_;
  // The pairs of the model's stages, without those of the captured matrices.
  Pairing pairing_;
};

}  // namespace

Pairing pair_exact(const ExactModel& model, Side model_side, const Trace& port, Side port_side,
                   const PairingOptions& options) {
  for (const MmaCaptures& group : find_mma_captures(port, model)) {
    for (const size_t entry : group.entries()) {
      model_side.candidates.push_back({.name = port.entries[entry].name, .needs_partner = false});
    }
  }
  port_side.produce_values = [&](ValueSink sink) {
    for (size_t i = 0; i < port.entries.size(); ++i) {
      const NamedTensor& entry = port.entries[i];
      for (const Tensor& reading : possible_readings(entry)) sink(i, reading);
      if (!is_float(entry.tensor.format())) sink(i, as_codes_of(Format::f16, as_codes_of(Format::e4m3, entry.tensor)));
    }
  };
  return pair_up(model_side, port_side, options);
}

Report check_exact(const ExactModel& model, std::span<const Tensor> inputs, const Trace& port, const Pairing& pairing,
                   const CompareOptions& options, bool finds_causes) {
  return ExactCheck(model, inputs, port, pairing, options, finds_causes).check();
}

}  // namespace ulpscope
