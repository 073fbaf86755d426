#include "pairing/graphs/pair_graphs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "pairing/graphs/alignment.h"
#include "pairing/matching.h"

namespace ulpscope {
namespace {

// The stages of a graph, as candidates for pairing.
struct GraphSide {
  explicit GraphSide(const GraphRun& given) : graph_run(given), stage_of(given.givens.size()) {
    const std::vector<StageInfo>& stages = graph_run.model.stages();
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      side.candidates.push_back(candidate_of(stages[stage]));
      if (is_class_label(stage)) side.candidates.back().needs_partner = false;
      stage_of[graph_run.model.value_of(stage)] = stage;
      by_name.emplace(stages[stage].name, stage);
    }
    for (const ValueId id : graph_run.graph().outputs) outputs.candidates.push_back(side.candidates[stage_of[id]]);
  }

  // Core ML's `classify` makes a label and the probabilities of one output, and puts them before all others.
  bool is_classified(size_t stage) const { return graph_run.model.stages()[stage].operation == "classify"; }
  bool is_class_label(size_t stage) const {
    return is_classified(stage) && graph_run.format_of[graph_run.model.value_of(stage)] == Format::i64;
  }
  // Returns the stage's position among the outputs, if the model's author chose that position.
  std::optional<int64_t> declared_place(size_t stage) const {
    const std::vector<ValueId>& ids = graph_run.graph().outputs;
    const auto found = std::ranges::find(ids, graph_run.model.value_of(stage));
    return found == ids.end() || is_classified(stage) ? std::nullopt : std::optional(found - ids.begin());
  }

  size_t output_stage(size_t output) const { return stage_of[graph_run.graph().outputs[output]]; }
  const std::string& name_of(size_t data_stage) const {
    return graph_run.graph().values[graph_run.data_stages[data_stage].id].name;
  }
  std::optional<size_t> data_stage_of(size_t stage) const {
    return graph_run.data_stage_of[graph_run.model.value_of(stage)];
  }
  bool was_computed(size_t stage) const {
    return graph_run.model.stages()[stage].is_computed() && graph_run.format_of[graph_run.model.value_of(stage)];
  }
  std::optional<size_t> stage_named(std::string_view name) const {
    const auto found = by_name.find(name);
    return found == by_name.end() ? std::nullopt : std::optional(found->second);
  }

  const GraphRun& graph_run;
  std::vector<size_t> stage_of;
  std::unordered_map<std::string_view, size_t> by_name;
  Side side{.ordered = true};
  Side outputs{.ordered = true};
};

class GraphMatcher {
 public:
  GraphMatcher(const GraphRun& reference, const GraphRun& port)
      : reference_(reference), port_(port), matching_(reference_.side, port_.side) {}

  Pairing pair(const PairingOptions& options, bool guesses_inner_pairs, const Progress& progress) {
    require_matching_globs(matching_, options);
    NameMap map;
    for (const MapLine& line : options.map) {
      if (!match_stack_by_map(line)) map.push_back(line);
    }
    std::vector<std::string> guesses = match_by_map(matching_, map);
    match_outputs_by_name();
    for (size_t output = 0; output < reference_.graph_run.outputs.size(); ++output) match_stacked_output(output);
    match_outputs_by_size();
    const std::vector<Link> links = align(reference_.graph_run, port_.graph_run, progress);
    if (names_can_be_trusted(links)) match_inner_names();
    if (guesses_inner_pairs) match_inner_values(links);

    Pairing pairing = selected_pairs(matching_, options);
    for (const auto& [first, parts] : stacks_) {
      for (const size_t part : parts) std::erase(pairing.unpaired.port, port_.side.candidates[part].name);
    }
    pairing.guesses = std::move(guesses);
    describe(pairing);
    return pairing;
  }

  // Returns the stages of the port that make up its side of a pair.
  std::vector<size_t> parts_of(const Pair& pair) const {
    const auto found = stacks_.find(pair.port);
    return found == stacks_.end() ? std::vector{pair.port} : found->second;
  }

  std::string port_name(const Pair& pair) const {
    std::vector<std::string_view> names;
    for (const size_t part : parts_of(pair)) names.emplace_back(port_.side.candidates[part].name);
    return join(names, "+");
  }

  // Returns the port's stage of each pair of outputs that was made by content alone, and is out of order with another
  // such pair. A caller who has no name to go by takes outputs by position, and converters preserve the positions.
  std::set<size_t> moved_outputs() const {
    struct Placed {
      size_t port = 0;
      int64_t theirs = 0;
      // This is the position of the reference's output, and the index of the part within it.
      std::pair<int64_t, size_t> ours;
    };
    std::vector<Placed> placed;
    for (const Pair& pair : matching_.pairs()) {
      const std::optional<int64_t> ours = reference_.declared_place(pair.reference);
      if (pair.by != PairedBy::content || !ours) continue;
      const std::vector<size_t> parts = parts_of(pair);
      for (size_t part = 0; part < parts.size(); ++part) {
        if (const auto theirs = port_.declared_place(parts[part]))
          placed.push_back({pair.port, *theirs, {*ours, part}});
      }
    }
    std::set<size_t> moved;
    for (const Placed& first : placed) {
      for (const Placed& second : placed) {
        if (first.ours < second.ours && first.theirs > second.theirs) moved.insert({first.port, second.port});
      }
    }
    return moved;
  }

 private:
  // An output of the reference, or a part of one, and the index of the port's output that was found for it.
  struct Partners {
    Array ours;
    size_t theirs = 0;
  };

  // Values that are equal, or too wrong to tell apart, are no evidence of another order. So two partners that are out
  // of order change places, unless that more than doubles their gaps. `all` is in the reference's order.
  void prefer_declared_order(std::span<Partners> all) const {
    const auto gap = [&](const Partners& of, const Partners& with) {
      return gap_between(of.ours, port_.graph_run.outputs[with.theirs]);
    };
    for (size_t i = 0; i < all.size(); ++i) {
      for (Partners& later : all.subspan(i + 1)) {
        Partners& first = all[i];
        if (first.theirs < later.theirs || first.ours.size() != later.ours.size()) continue;
        if (gap(first, later) + gap(later, first) <= 2 * (gap(first, first) + gap(later, later))) {
          std::swap(first.theirs, later.theirs);
        }
      }
    }
  }

  bool port_is_free(size_t stage) const {
    return matching_.port_is_free(stage) &&
           std::ranges::none_of(stacks_, [&](const auto& stack) { return std::ranges::count(stack.second, stage); });
  }

  void add_if_free(size_t reference, size_t port, PairedBy by) {
    if (matching_.reference_is_free(reference) && port_is_free(port)) matching_.add({reference, port, by});
  }

  void match_outputs_by_name() {
    Matching outputs(reference_.outputs, port_.outputs);
    match_equal_names(outputs);
    match_similar_names(outputs);
    if (outputs.pairs().empty() && reference_.graph_run.outputs.size() == 1 && port_.graph_run.outputs.size() == 1) {
      outputs.add({0, 0, PairedBy::position});
    }
    for (const Pair& pair : outputs.pairs()) {
      add_if_free(reference_.output_stage(pair.reference), port_.output_stage(pair.port), pair.by);
    }
  }

  std::vector<size_t> free_port_outputs(int64_t size) const {
    std::vector<size_t> found;
    for (size_t output = 0; output < port_.graph_run.outputs.size(); ++output) {
      if (port_.graph_run.outputs[output].size() == size && port_is_free(port_.output_stage(output))) {
        found.push_back(output);
      }
    }
    return found;
  }

  // Pairs the nearest outputs first, however far apart they are, because an output that is wrong must not go unjudged.
  void match_outputs_by_size() {
    std::multimap<double, std::pair<size_t, size_t>> by_gap;
    for (size_t ours = 0; ours < reference_.graph_run.outputs.size(); ++ours) {
      const Array& value = reference_.graph_run.outputs[ours];
      for (const size_t theirs : free_port_outputs(value.size())) {
        by_gap.insert({gap_between(value, port_.graph_run.outputs[theirs]), {ours, theirs}});
      }
    }
    std::map<size_t, size_t> nearest;
    Matching tentative = matching_;
    for (const auto& [gap, outputs] : by_gap) {
      const Pair pair{reference_.output_stage(outputs.first), port_.output_stage(outputs.second)};
      if (!tentative.reference_is_free(pair.reference) || !tentative.port_is_free(pair.port)) continue;
      tentative.add(pair);
      nearest.insert(outputs);
    }
    std::vector<Partners> all;
    all.reserve(nearest.size());
    for (const auto& [ours, theirs] : nearest) all.push_back({reference_.graph_run.outputs[ours], theirs});
    prefer_declared_order(all);
    for (size_t i = 0; const auto& [ours, theirs] : nearest) {
      add_if_free(reference_.output_stage(ours), port_.output_stage(all[i++].theirs), PairedBy::content);
    }
  }

  // Applies a line such as "hidden+cell -> state", as --save-map writes it. Returns whether the line was of that form
  // and paired.
  bool match_stack_by_map(const MapLine& line) {
    const std::optional<size_t> stage = reference_.stage_named(line.reference[0]);
    if (line.port.size() != 1 || !stage || !matching_.reference_is_free(*stage)) return false;
    std::vector<size_t> parts;
    const auto size_of = [](const GraphSide& side, size_t own) {
      return element_count(side.graph_run.shape_of[side.graph_run.model.value_of(own)]);
    };
    for (const auto name : std::views::split(line.port[0], '+')) {
      const std::optional<size_t> part = port_.stage_named(std::string(name.begin(), name.end()));
      if (!part || !port_.side.candidates[*part].is_output || !port_is_free(*part)) return false;
      if (!parts.empty() && size_of(port_, *part) != size_of(port_, parts[0])) return false;
      parts.push_back(*part);
    }
    if (parts.size() < 2) return false;
    add_stack(*stage, parts, PairedBy::map);
    return true;
  }

  void add_stack(size_t reference, const std::vector<size_t>& parts, PairedBy by) {
    matching_.add({reference, parts[0], by});
    stacks_[parts[0]] = parts;
  }

  // Pairs one output with a stack of several, as when one graph returns the two states of an LSTM in one tensor and the
  // other in two.
  void match_stacked_output(size_t output) {
    const Array& whole = reference_.graph_run.outputs[output];
    const int64_t count = whole.rank() > 0 ? whole.shape()[0] : 0;
    const size_t stage = reference_.output_stage(output);
    if (count < 2 || !matching_.reference_is_free(stage) || !free_port_outputs(whole.size()).empty()) return;
    std::vector<size_t> free = free_port_outputs(whole.size() / count);
    if (std::ssize(free) < count) return;
    const std::vector<double> values = whole.to_tensor().values();
    std::vector<Partners> all;
    for (int64_t part = 0, size = whole.size() / count; part < count; ++part) {
      const Array slice = Array::of(Format::f64, {size}, std::span(values).subspan(part * size, size));
      const auto gap = [&](size_t theirs) { return gap_between(slice, port_.graph_run.outputs[theirs]); };
      const auto nearest = std::ranges::min_element(free, {}, gap);
      all.push_back({slice, *nearest});
      free.erase(nearest);
    }
    prefer_declared_order(all);
    std::vector<size_t> parts(all.size());
    std::ranges::transform(all, parts.begin(), [&](const Partners& part) { return port_.output_stage(part.theirs); });
    add_stack(stage, parts, PairedBy::content);
  }

  // Two converters may each number their results, as in add_3, and mean different values. So names count only if the
  // reference has most of the port's names, and no link contradicts a name.
  bool names_can_be_trusted(std::span<const Link> links) const {
    const auto namesake = [&](size_t data_stage) { return reference_.stage_named(port_.name_of(data_stage)); };
    size_t shared = 0;
    for (size_t data_stage = 0; data_stage < port_.graph_run.data_stages.size(); ++data_stage)
      shared += namesake(data_stage) ? 1 : 0;
    return 2 * shared > port_.graph_run.data_stages.size() && std::ranges::all_of(links, [&](const Link& link) {
             const std::optional<size_t> stage = namesake(link.port);
             return link.spans_defect || !stage || reference_.data_stage_of(*stage) == link.reference;
           });
  }

  void match_inner_names() {
    for (size_t port = 0; port < port_.side.candidates.size(); ++port) {
      const std::optional<size_t> reference = reference_.stage_named(port_.side.candidates[port].name);
      if (reference && reference_.was_computed(*reference) && port_.was_computed(port)) {
        add_if_free(*reference, port, PairedBy::name);
      }
    }
  }

  void match_inner_values(std::span<const Link> links) {
    std::vector<bool> ours_is_paired(reference_.graph_run.data_stages.size());
    std::vector<bool> theirs_is_paired(port_.graph_run.data_stages.size());
    for (const Pair& pair : matching_.pairs()) {
      if (const auto ours = reference_.data_stage_of(pair.reference)) ours_is_paired[*ours] = true;
      if (const auto theirs = port_.data_stage_of(pair.port)) theirs_is_paired[*theirs] = true;
    }
    for (const Link& link : links) {
      if (ours_is_paired[link.reference] || theirs_is_paired[link.port]) continue;
      ours_is_paired[link.reference] = theirs_is_paired[link.port] = true;
      const DataStage& ours = reference_.graph_run.data_stages[link.reference];
      const DataStage& theirs = port_.graph_run.data_stages[link.port];
      const size_t port = port_stage_for(link.port);
      // A value that both graphs only move says nothing new, and each stage makes the test of the next a little less
      // sensitive.
      const bool is_idle = !link.spans_defect && ours.only_moves && theirs.only_moves && !ours.parents.empty() &&
                           std::ranges::all_of(ours.parents, [&](size_t parent) { return ours_is_paired[parent]; });
      const size_t reference = reference_.stage_of[ours.id];
      // An inner value is no substitute for an output that the port lacks.
      if ((is_idle || reference_.side.candidates[reference].is_output) && !port_.side.candidates[port].is_output)
        continue;
      const bool is_named = reference_.name_of(link.reference) == port_.side.candidates[port].name;
      add_if_free(reference, port, is_named ? PairedBy::name : PairedBy::content);
    }
  }

  // An output that the reference has only as an inner value still needs its partner.
  size_t port_stage_for(size_t data_stage) const {
    for (const ValueId id : port_.graph_run.graph().outputs) {
      if (port_.graph_run.data_stage_of[id] == data_stage) return port_.stage_of[id];
    }
    return port_.stage_of[port_.graph_run.data_stages[data_stage].stored];
  }

  void describe(Pairing& pairing) const {
    int inner = 0;
    for (const Pair& pair : pairing.pairs) {
      if (pair.by == PairedBy::name || pair.by == PairedBy::map) continue;
      if (port_.side.candidates[pair.port].is_output) {
        pairing.guesses.push_back(
            pairing_text(port_name(pair), reference_.side.candidates[pair.reference].name, pair.by));
      } else {
        ++inner;
      }
    }
    if (inner == 0) return;
    pairing.guesses.push_back(
        fmt::format("paired {} inner value{} by content; --save-map lists them", inner, inner == 1 ? "" : "s"));
  }

  GraphSide reference_;
  GraphSide port_;
  Matching matching_;
  // The port's stages that make up each stack, keyed by the first of them.
  std::map<size_t, std::vector<size_t>> stacks_;
};

Tensor stacked(std::span<const Tensor> parts) {
  std::vector<double> values;
  for (const Tensor& part : parts) std::ranges::copy(part.values(), std::back_inserter(values));
  const auto bits = [](const Tensor& part) { return info(part.format()).bits; };
  Shape shape = parts[0].shape();
  shape.insert(shape.begin(), std::ssize(parts));
  return Tensor::from_values(std::ranges::max(parts, {}, bits).format(), shape, values);
}

}  // namespace

PairedRun pair_graphs(const GraphRun& reference, const GraphRun& port, std::span<const Tensor> inputs,
                      const PairingOptions& options, bool guesses_inner_pairs, const Progress& progress) {
  GraphMatcher matcher(reference, port);
  PairedRun run{.trace = {.ordered = true}, .pairing = matcher.pair(options, guesses_inner_pairs, progress)};
  std::map<size_t, Tensor> values;
  for (const Pair& pair : run.pairing.pairs) {
    for (const size_t stage : matcher.parts_of(pair)) values[stage] = {};
  }
  ProgressCounter computed(progress, "running the port", std::ssize(values));
  run_stages(
      port.model, inputs, Precision::declared(), [&](size_t stage) { return values.contains(stage); },
      [&](size_t stage, const Tensor& value) {
        values[stage] = value;
        computed.add(1);
      });

  const std::set<size_t> moved = matcher.moved_outputs();
  for (Pair& pair : run.pairing.pairs) {
    if (moved.contains(pair.port)) run.moved_outputs.push_back(run.trace.entries.size());
    std::vector<Tensor> parts;
    std::vector<ValueId>& sources = run.sources.emplace_back();
    for (const size_t stage : matcher.parts_of(pair)) {
      parts.push_back(values[stage]);
      sources.push_back(port.model.value_of(stage));
    }
    Tensor tensor = parts.size() == 1 ? parts[0] : stacked(parts);
    // Only outputs must keep their shapes, so an inner value takes the reference's shape.
    const Shape& shape = reference.shape_of[reference.model.value_of(pair.reference)];
    const bool is_inner = reference.model.stages()[pair.reference].kind != StageKind::output;
    if (is_inner && element_count(shape) == tensor.size()) tensor = tensor.reshaped(shape);
    run.trace.entries.push_back({matcher.port_name(pair), tensor});
    pair.port = run.trace.entries.size() - 1;
  }
  return run;
}

}  // namespace ulpscope
