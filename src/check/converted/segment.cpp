#include "check/converted/segment.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "noise/value_traits.h"

namespace ulpscope {
namespace {

GraphSlice slice_to(const GraphRun& graph_run, std::span<const ValueId> stages, const std::set<ValueId>& paired) {
  GraphSlice slice;
  std::set<ValueId> seen;
  std::vector<ValueId> pending(stages.begin(), stages.end());
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    const std::optional<Format> format = id == kNoValue ? std::nullopt : graph_run.format_of[id];
    if (!format || !seen.insert(id).second) continue;
    const Node* writer = graph_run.writer_of[id];
    if (graph_run.graph().values[id].constant) {
      if (is_float(*format)) slice.constants.push_back(id);
    } else if (writer == nullptr || (paired.contains(id) && std::ranges::count(stages, id) == 0)) {
      slice.starts.push_back(id);
    } else if (!graph_run.givens[id]) {
      slice.computed.push_back(id);
      pending.insert(pending.end(), writer->inputs.begin(), writer->inputs.end());
    }
  }
  std::ranges::sort(slice.computed, {}, [&](ValueId id) { return std::pair(graph_run.writer_of[id], id); });
  std::ranges::sort(slice.constants);
  return slice;
}

Format coarsest_on(const GraphRun& graph_run, const GraphSlice& slice, ValueId stage) {
  // A last cast shows in the format of the stage's own values.
  const auto data_stage = graph_run.data_stage_of[stage];
  const bool ends_in_cast = data_stage && graph_run.data_stages[*data_stage].stored == stage &&
                            graph_run.data_stages[*data_stage].id != stage;
  Format format = graph_run.narrowest == Format::f64 ? Format::f64 : Format::f32;
  for (const auto* ids : {&slice.computed, &slice.constants}) {
    for (const ValueId id : *ids) {
      if (id != stage || !ends_in_cast) format = coarser_format(format, graph_run.format_of[id].value_or(format));
    }
  }
  return format;
}

// An override that names a value also takes in a module of that name, and more if the name reads as a glob.
std::set<std::string_view> modules_of(const Graph& graph) {
  std::set<std::string_view> modules;
  for (const Node& node : graph.nodes) {
    const std::string_view path = node.origin.module;
    for (size_t end = 0; end != std::string_view::npos;) modules.insert(path.substr(0, end = path.find('.', end + 1)));
  }
  return modules;
}

}  // namespace

std::vector<Segment> segments_of(const GraphRun& reference, const GraphRun& port, const PairedRun& run) {
  std::set<ValueId> ours;
  std::set<ValueId> theirs;
  const std::vector<ValueTraits> traits = value_traits(reference.graph(), reference.givens);
  for (const Pair& pair : run.pairing.pairs) {
    const ValueId id = reference.model.value_of(pair.reference);
    // The walk does not go on from the port's masks and angles, so no slice starts at one.
    if (!traits[id].is_data) continue;
    ours.insert(id);
    if (run.sources[pair.port].size() == 1) theirs.insert(run.sources[pair.port][0]);
  }
  std::vector<Segment> segments(run.sources.size());
  for (const Pair& pair : run.pairing.pairs) {
    Segment& segment = segments[pair.port];
    segment.reference = slice_to(reference, {{reference.model.value_of(pair.reference)}}, ours);
    segment.port = slice_to(port, run.sources[pair.port], theirs);
    segment.format = coarsest_on(port, segment.port, run.sources[pair.port][0]);
  }
  return segments;
}

Precision declared_by_port(const Graph& reference, std::span<const Segment> segments) {
  Format coarsest = Format::f64;
  std::map<ValueId, Format> formats;
  for (const Segment& segment : segments) {
    coarsest = coarser_format(coarsest, segment.format);
    for (const auto* ids : {&segment.reference.computed, &segment.reference.constants, &segment.reference.starts}) {
      for (const ValueId id : *ids) {
        // A paired stage is rounded as its own segment says, whoever reads it.
        const bool is_input = std::ranges::count(reference.inputs, id, &GraphInput::value) != 0;
        if (ids == &segment.reference.starts && !is_input) continue;
        Format& format = formats.try_emplace(id, segment.format).first->second;
        format = coarser_format(format, segment.format);
      }
    }
  }
  Precision precision = parse_precision(name_of(coarsest));
  if (info(coarsest).bits > 16) return precision;
  const std::set<std::string_view> modules = modules_of(reference);
  Precision::Override wider{.settings = {{"precision", "f32"}}};
  for (const auto& [id, format] : formats) {
    const std::string& name = reference.values[id].name;
    if (info(format).bits > 16 && !modules.contains(name) && name.find_first_of("*?") == std::string::npos) {
      wider.stages.push_back(name);
    }
  }
  if (!wider.stages.empty()) precision.overrides.push_back(std::move(wider));
  return precision;
}

}  // namespace ulpscope
