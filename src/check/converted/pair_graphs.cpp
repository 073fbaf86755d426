#include "check/converted/pair_graphs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "check/converted/alignment.h"
#include "compare/matching.h"

namespace ulpscope {
namespace {

// The stages of a graph, as candidates for pairing.
struct GraphSide {
  explicit GraphSide(const Survey& surveyed) : survey(surveyed), stage_of(surveyed.givens.size()) {
    const std::vector<StageInfo>& stages = survey.model.stages();
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      side.candidates.push_back(candidate_of(stages[stage]));
      stage_of[survey.model.value_of(stage)] = stage;
      by_name.emplace(stages[stage].name, stage);
    }
    for (const ValueId id : survey.graph().outputs) outputs.candidates.push_back(side.candidates[stage_of[id]]);
  }

  size_t output_stage(size_t output) const { return stage_of[survey.graph().outputs[output]]; }
  const std::string& name_of(size_t landmark) const {
    return survey.graph().values[survey.landmarks[landmark].id].name;
  }
  std::optional<size_t> landmark_of(size_t stage) const { return survey.landmark_of[survey.model.value_of(stage)]; }
  bool was_computed(size_t stage) const {
    return survey.model.stages()[stage].is_computed() && survey.format_of[survey.model.value_of(stage)];
  }
  std::optional<size_t> stage_named(std::string_view name) const {
    const auto found = by_name.find(name);
    return found == by_name.end() ? std::nullopt : std::optional(found->second);
  }

  const Survey& survey;
  std::vector<size_t> stage_of;
  std::unordered_map<std::string_view, size_t> by_name;
  Side side{.ordered = true};
  Side outputs{.ordered = true};
};

class GraphMatcher {
 public:
  GraphMatcher(const Survey& reference, const Survey& port)
      : reference_(reference), port_(port), matching_(reference_.side, port_.side) {}

  Pairing pair(const PairingOptions& options, bool guesses_inner_pairs) {
    require_matching_globs(matching_, options);
    std::vector<std::string> guesses = match_by_map(matching_, options.map);
    match_outputs_by_name();
    for (size_t output = 0; output < reference_.survey.outputs.size(); ++output) match_stacked_output(output);
    match_outputs_by_size();
    const std::vector<Link> links = align(reference_.survey, port_.survey);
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

  // The stages of the port that make up a pair's side.
  std::vector<size_t> parts_of(const Pair& pair) const {
    const auto found = stacks_.find(pair.port);
    return found == stacks_.end() ? std::vector{pair.port} : found->second;
  }

  std::string port_name(const Pair& pair) const {
    std::vector<std::string_view> names;
    for (const size_t part : parts_of(pair)) names.emplace_back(port_.side.candidates[part].name);
    return join(names, "+");
  }

 private:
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
    if (outputs.pairs().empty() && reference_.survey.outputs.size() == 1 && port_.survey.outputs.size() == 1) {
      outputs.add({0, 0, PairedBy::position});
    }
    for (const Pair& pair : outputs.pairs()) {
      add_if_free(reference_.output_stage(pair.reference), port_.output_stage(pair.port), pair.by);
    }
  }

  std::vector<size_t> free_port_outputs(int64_t size) const {
    std::vector<size_t> found;
    for (size_t output = 0; output < port_.survey.outputs.size(); ++output) {
      if (port_.survey.outputs[output].size() == size && port_is_free(port_.output_stage(output))) {
        found.push_back(output);
      }
    }
    return found;
  }

  // The nearest first, however far that is: an output that is wrong must not go unjudged.
  void match_outputs_by_size() {
    std::multimap<double, std::pair<size_t, size_t>> by_gap;
    for (size_t ours = 0; ours < reference_.survey.outputs.size(); ++ours) {
      const Array& value = reference_.survey.outputs[ours];
      for (const size_t theirs : free_port_outputs(value.size())) {
        by_gap.insert({gap_between(value, port_.survey.outputs[theirs]), {ours, theirs}});
      }
    }
    for (const auto& [gap, outputs] : by_gap) {
      add_if_free(reference_.output_stage(outputs.first), port_.output_stage(outputs.second), PairedBy::content);
    }
  }

  // As when one graph returns the two states of an LSTM in one tensor, and the other in two.
  void match_stacked_output(size_t output) {
    const Array& whole = reference_.survey.outputs[output];
    const int64_t count = whole.rank() > 0 ? whole.shape()[0] : 0;
    const size_t stage = reference_.output_stage(output);
    if (count < 2 || !matching_.reference_is_free(stage) || !free_port_outputs(whole.size()).empty()) return;
    std::vector<size_t> free = free_port_outputs(whole.size() / count);
    if (std::ssize(free) < count) return;
    const std::vector<double> values = whole.to_tensor().values();
    std::vector<size_t> parts;
    for (int64_t part = 0, size = whole.size() / count; part < count; ++part) {
      const Array slice = Array::of(Format::f64, {size}, std::span(values).subspan(part * size, size));
      const auto gap = [&](size_t theirs) { return gap_between(slice, port_.survey.outputs[theirs]); };
      const auto nearest = std::ranges::min_element(free, {}, gap);
      parts.push_back(port_.output_stage(*nearest));
      free.erase(nearest);
    }
    matching_.add({stage, parts[0], PairedBy::content});
    stacks_[parts[0]] = parts;
  }

  // Two converters may each number their results, as in add_3, and mean different ones. So names count only if most of
  // the port's are the reference's too, and no link gainsays one.
  bool names_can_be_trusted(std::span<const Link> links) const {
    const auto namesake = [&](size_t landmark) { return reference_.stage_named(port_.name_of(landmark)); };
    size_t shared = 0;
    for (size_t landmark = 0; landmark < port_.survey.landmarks.size(); ++landmark)
      shared += namesake(landmark) ? 1 : 0;
    return 2 * shared > port_.survey.landmarks.size() && std::ranges::all_of(links, [&](const Link& link) {
             const std::optional<size_t> stage = namesake(link.port);
             return link.is_bridge || !stage || reference_.landmark_of(*stage) == link.reference;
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
    std::vector<bool> ours_is_paired(reference_.survey.landmarks.size());
    std::vector<bool> theirs_is_paired(port_.survey.landmarks.size());
    for (const Pair& pair : matching_.pairs()) {
      if (const auto ours = reference_.landmark_of(pair.reference)) ours_is_paired[*ours] = true;
      if (const auto theirs = port_.landmark_of(pair.port)) theirs_is_paired[*theirs] = true;
    }
    for (const Link& link : links) {
      if (ours_is_paired[link.reference] || theirs_is_paired[link.port]) continue;
      ours_is_paired[link.reference] = theirs_is_paired[link.port] = true;
      const Landmark& ours = reference_.survey.landmarks[link.reference];
      const Landmark& theirs = port_.survey.landmarks[link.port];
      const size_t port = port_stage_for(link.port);
      // A value that both graphs only move says nothing new, and each stage costs the next a little of its sharpness.
      const bool is_idle = !link.is_bridge && ours.only_moves && theirs.only_moves && !ours.parents.empty() &&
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
  size_t port_stage_for(size_t landmark) const {
    for (const ValueId id : port_.survey.graph().outputs) {
      if (port_.survey.landmark_of[id] == landmark) return port_.stage_of[id];
    }
    return port_.stage_of[port_.survey.landmarks[landmark].stored];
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
  // By the first of its parts.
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

PairedRun pair_graphs(const Survey& reference, const Survey& port, std::span<const Tensor> inputs,
                      const PairingOptions& options, bool guesses_inner_pairs) {
  GraphMatcher matcher(reference, port);
  PairedRun run{.trace = {.ordered = true}, .pairing = matcher.pair(options, guesses_inner_pairs)};
  std::map<size_t, Tensor> values;
  for (const Pair& pair : run.pairing.pairs) {
    for (const size_t stage : matcher.parts_of(pair)) values[stage] = {};
  }
  run_stages(
      port.model, inputs, Precision::declared(), [&](size_t stage) { return values.contains(stage); },
      [&](size_t stage, const Tensor& value) { values[stage] = value; });

  for (Pair& pair : run.pairing.pairs) {
    std::vector<Tensor> parts;
    std::vector<ValueId>& sources = run.sources.emplace_back();
    for (const size_t stage : matcher.parts_of(pair)) {
      parts.push_back(values[stage]);
      sources.push_back(port.model.value_of(stage));
    }
    Tensor tensor = parts.size() == 1 ? parts[0] : stacked(parts);
    // Only the shape of an output is a promise.
    const Shape& shape = reference.shape_of[reference.model.value_of(pair.reference)];
    const bool is_inner = reference.model.stages()[pair.reference].kind != StageKind::output;
    if (is_inner && element_count(shape) == tensor.size()) tensor = tensor.reshaped(shape);
    run.trace.entries.push_back({matcher.port_name(pair), tensor});
    pair.port = run.trace.entries.size() - 1;
  }
  return run;
}

}  // namespace ulpscope
