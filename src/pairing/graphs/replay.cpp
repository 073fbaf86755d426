#include "pairing/graphs/replay.h"

#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "pairing/graphs/partial_graph.h"

namespace ulpscope {

PartialRun::PartialRun(const GraphRun& graph_run)
    : graph_run_(graph_run), known_(graph_run.givens), pinned_(graph_run.data_stages.size()) {}

void PartialRun::prepare(size_t first, size_t end) {
  std::vector<size_t> range(end - first);
  std::iota(range.begin(), range.end(), first);
  compute(std::move(range));
}

Array PartialRun::value(size_t data_stage) {
  compute({data_stage});
  return known_[graph_run_.data_stages[data_stage].id];
}

void PartialRun::pin(size_t data_stage, const Array& values) {
  known_[graph_run_.data_stages[data_stage].id] = shaped_for(data_stage, values);
  pinned_[data_stage] = true;
}

std::vector<Array> PartialRun::what_if(size_t data_stage, const Array& values, std::span<const size_t> wanted) const {
  std::map<ValueId, Array> changed = {{graph_run_.data_stages[data_stage].id, shaped_for(data_stage, values)}};
  for (const size_t index : wanted) changed[graph_run_.data_stages[index].id] = {};
  fill(
      wanted, [&](ValueId id) { return changed.contains(id) ? changed[id] : known_[id]; },
      [&](ValueId id, const Array& value) { changed[id] = value; });
  std::vector<Array> results;
  results.reserve(wanted.size());
  for (const size_t index : wanted) results.push_back(changed[graph_run_.data_stages[index].id]);
  return results;
}

void PartialRun::drop_from(size_t first) {
  for (size_t index = first; index < pinned_.size(); ++index) {
    if (!pinned_[index]) known_[graph_run_.data_stages[index].id] = {};
  }
}

void PartialRun::drop_before(size_t first) {
  for (const DataStage& data_stage : std::span(graph_run_.data_stages).first(first)) {
    if (data_stage.children.empty() || data_stage.children.back() < first) known_[data_stage.id] = {};
  }
}

void PartialRun::fill(std::span<const size_t> wanted, FunctionRef<Array(ValueId)> known,
                      FunctionRef<void(ValueId, const Array&)> observe) const {
  std::vector<ValueId> ids;
  ids.reserve(wanted.size());
  for (const size_t index : wanted) ids.push_back(graph_run_.data_stages[index].id);
  Context context(Element::f32);
  try {
    PartialGraph(graph_run_, ids, known).run(context, observe);
  } catch (const Error&) {
    // The whole graph ran without error, so values from the other graph have led to a bad size or index. The remaining
    // data stages stay empty.
    return;
  }
}

void PartialRun::compute(std::vector<size_t> pending) {
  std::set<size_t> missing;
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    const DataStage& data_stage = graph_run_.data_stages[index];
    if (known_[data_stage.id] || !missing.insert(index).second) continue;
    pending.insert(pending.end(), data_stage.parents.begin(), data_stage.parents.end());
  }
  if (missing.empty()) return;
  fill(
      std::vector(missing.begin(), missing.end()), [&](ValueId id) { return known_[id]; },
      [&](ValueId id, const Array& value) { known_[id] = value; });
}

Array PartialRun::shaped_for(size_t data_stage, const Array& values) const {
  const DataStage& place = graph_run_.data_stages[data_stage];
  return values.reshaped(graph_run_.shape_of[place.id])
      .redeclared(graph_run_.format_of[place.id].value_or(Format::f32));
}

}  // namespace ulpscope
